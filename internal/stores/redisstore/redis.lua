-- Makes the change of state that storage.Apply makes, for each of KEYS, and
-- replies with the shift in time and what each operation found. The caller works
-- out the answers from that.
--
-- ARGV[1] is the time that the caller expects here, or 0, and then the
-- operations, each for a run of keys. ARGV[2], if given, names a receipt.
--
-- miniredis makes the assignments of a list one by one, so none reads a variable
-- that an earlier one of its list has set.
local TAKE, REFUND, PEEK, RESET, CHARGE, RENEW, BLOCK = 0, 1, 2, 3, 4, 5, 6
local MAX_COUNT, BLOCK_MARK, MAX_LAG, LONGEST_DEBT = 2^53 - 1, 2^52, 10000, 3155760000000
local NONE, FOREIGN = '\1\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0', '?????????????????????????'
local call, pack, read, keys, ops, receipt = redis.call, struct.pack, struct.unpack, KEYS, ARGV[1], ARGV[2]
local expected, at = read('<d', ops)

-- A call that has run before only repeats its reply. The receipt is not among
-- KEYS, or a cluster would refuse the call while their slot moves.
if receipt then
  local reply = redis.pcall('MGET', receipt)[1]
  if reply then return reply end
end

-- A call whose time is over a second out, because of its caller's clock or
-- because it is late, runs on Redis's time. Some services refuse TIME.
local shift = 0
if expected > 0 then
  local time = redis.pcall('TIME')
  shift = time[1] and time[1] * 1000 + math.floor(time[2] / 1000) - expected or 0
  if math.abs(shift) <= 1000 then shift = 0 end
end

local found, written = call('MGET', unpack(keys)), {}
local run, kind, flags, recurs, times, limit, cost, window, now, charged, burst, opensTo, life = 0
for i = 1, #keys do
  if run == 0 then
    run, kind, flags, recurs, times, limit, cost, window, now, charged, burst, opensTo, at = read('<BBBBdddddddd', ops, at)
    -- The flags are 1 if a count is in view for a second window, 2 for KeepsEnd and 4 for InFlight.
    now, life = now + shift, window * (flags % 2)
  end
  run = run - 1

  local key = keys[i]
  local value, version, ends, count, previous = written[key] or found[i] or NONE
  if kind == RESET then
    call('DEL', key)
    value, written[key] = NONE, NONE
  end
  if #value == 25 then version, ends, count, previous = read('>BI8I8I8', value) end

  local storedEnds, storedPrevious, changed = ends, previous, false
  if version ~= 1 or ends > MAX_COUNT or count > MAX_COUNT or previous > MAX_COUNT then
    value, ends = FOREIGN, now + window
  else
    local does, time, amount = kind, now, times * cost

    -- As in block.go: a blocked key is looked at as of the block's end.
    local blocked, lockouts = 0
    if previous >= BLOCK_MARK then blocked, previous = previous - BLOCK_MARK, 0 end
    if kind == BLOCK then
      does = PEEK
      if charged > now and charged > blocked and (cost == 0 or blocked <= now) then
        blocked, changed = charged, true
        if cost > 0 then lockouts = math.min((now < ends and count or 0) + 1, MAX_COUNT) end
      end
    end
    if blocked > now then
      time = blocked
      if kind == TAKE then does = PEEK end
    end

    if burst > 0 then -- as in bucket.go
      local owed = math.max((ends - time) * limit - previous, 0)
      if owed > count * window + MAX_LAG * limit then owed, changed = count * window, true end
      if owed > 2^52 then owed = 2^52 end
      local fresh = math.min(amount * window, math.max(charged - time, 0) * limit)
      if does == REFUND and fresh > 0 and owed > 0 then
        owed, changed = math.max(owed - fresh, 0), true
      elseif does == CHARGE and fresh > 0 then
        owed, count, changed = math.min(owed + fresh, 2^52, LONGEST_DEBT * limit), count + amount, true
      end
      count = math.min(count, math.ceil(owed / window))
      if does == TAKE and cost > 0 then
        amount = math.min(amount, math.floor((burst - count) / cost) * cost)
        if amount > 0 then owed, count, changed = owed + amount * window, count + amount, true end
      end
      local wait = math.ceil(owed / limit)
      ends, previous = time + wait, wait * limit - owed

    else -- as in window.go
      if time >= ends then
        if count > 0 and time < ends + life then
          previous = math.min(count, BLOCK_MARK - 1)
          ends, count = ends + window, 0
        else
          ends, count, previous = opensTo > 0 and math.max(opensTo, time + 1) or time + window, 0, 0
        end
      elseif ends - time > window + MAX_LAG and flags % 4 < 2 then
        ends, changed = time + window, true
      end
      if does == TAKE then -- nothing to adjust, and most calls are this
      elseif does == CHARGE then
        local empty = count == 0 and previous == 0
        if amount > 0 and time < charged then
          if empty then ends = math.min(charged, time + window) end
          count, changed = math.min(count + amount, MAX_COUNT), true
        elseif amount > 0 and time < charged + life then
          if empty then ends = charged + window end
          previous, changed = math.min(previous + amount, BLOCK_MARK - 1), true
        end
      elseif does == REFUND and charged == ends then
        if count > 0 then count, changed = math.max(count - amount, 0), true end
      elseif does == REFUND or does == RENEW and charged ~= ends then
        if charged == ends - window and previous > 0 then previous, changed = math.max(previous - amount, 0), true end
        if does == RENEW then count, changed = math.min(count + amount, MAX_COUNT), true end
      end
      local used = count + previous
      if previous > 0 and flags < 4 then used = count + math.floor(previous * math.min(ends - time, window) / window) end
      if does == TAKE then
        if amount > limit - used and cost > 0 then amount = math.floor((limit - used) / cost) * cost end
        if amount > 0 then count, changed = count + amount, true end
      elseif blocked > now then
        count = math.min(used, MAX_COUNT)
      end
    end

    if blocked > now then
      if count == 0 then ends = blocked end
      if lockouts then ends, count = blocked + window, lockouts end
      previous = BLOCK_MARK + blocked
    end
  end
  found[i] = value

  -- The TTL only cleans up, a second late for the clocks left uncorrected.
  if changed then
    if recurs == 1 then written[key] = pack('>BI8I8I8', 1, ends, count, previous) end
    if ends == storedEnds and previous == storedPrevious then
      call('SETRANGE', key, '9', pack('>I8', count)) -- keeps the TTL, and is quicker than SET
    else
      call('SET', key, pack('>BI8I8I8', 1, ends, count, previous), 'PX', string.format('%d', ends + life - now + 1000))
    end
  elseif value ~= NONE and call('PTTL', key) == -1 then
    call('PEXPIRE', key, string.format('%d', ends + life - now + 1000))
  end
end

local reply = pack('<d', shift) .. table.concat(found)
if receipt then redis.pcall('SET', receipt, reply, 'PX', 10000) end
return reply
