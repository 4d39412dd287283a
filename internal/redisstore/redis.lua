-- Makes the change of state that storage.Apply makes, for each of KEYS, and
-- replies with the shift in time and what each operation found. The caller works
-- out the answers from that.
--
-- ARGV[1] is the time that the caller expects here, or 0, and then the
-- operations, each for a run of keys. ARGV[2], if given, names a receipt.
local TAKE, REFUND, RESET, CHARGE, MAX_COUNT, MAX_LAG = 0, 1, 3, 4, 2^53 - 1, 10000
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
local run, kind, sliding, recurs, times, limit, cost, window, now, charged, life = 0
for i = 1, #keys do
  if run == 0 then
    run, kind, sliding, recurs, times, limit, cost, window, now, charged, at = read('<BBBBdddddd', ops, at)
    now, life = now + shift, window * (sliding % 2)
  end
  run = run - 1

  local key = keys[i]
  local value, version, ends, count, previous = written[key] or found[i] or NONE
  if kind == RESET then
    call('DEL', key)
    value, written[key] = NONE, NONE
  end
  if #value == 25 then version, ends, count, previous = read('>BI8I8I8', value) end

  local stored, changed = ends, false
  if version ~= 1 or ends > MAX_COUNT or count > MAX_COUNT or previous > MAX_COUNT then
    value, ends = FOREIGN, now + window
  else
    -- The arithmetic of one operation, as in storage.Apply. From the fields of
    -- the operation it sets ends, count, previous and changed, and calls nothing.
    if now >= ends then
      if count > 0 and now < ends + life then
        previous = count -- by itself: miniredis makes the assignments of a list one by one
        ends, count = ends + window, 0
      else
        ends, count, previous = now + window, 0, 0
      end
    elseif ends - now > window + MAX_LAG and sliding < 2 then
      ends, changed = now + window, true
    end
    local amount = times * cost
    if kind == TAKE then
      local room = limit - count
      if previous > 0 then room = room - math.floor(previous * math.min(ends - now, window) / window) end
      if amount > room and cost > 0 then amount = math.floor(room / cost) * cost end
      if amount > 0 then count, changed = count + amount, true end
    elseif kind == CHARGE then
      local empty = count == 0 and previous == 0
      if amount > 0 and now < charged then
        if empty then ends = math.min(charged, now + window) end
        count, changed = math.min(count + amount, MAX_COUNT), true
      elseif amount > 0 and now < charged + life then
        if empty then ends = charged + window end
        previous, changed = math.min(previous + amount, MAX_COUNT), true
      end
    elseif kind == REFUND and charged == ends and count > 0 then
      count, changed = math.max(count - amount, 0), true
    elseif kind == REFUND and charged == ends - window and previous > 0 then
      previous, changed = math.max(previous - amount, 0), true
    end
    -- End of the arithmetic.
  end
  found[i] = value

  -- The TTL only cleans up, a second late for the clocks left uncorrected.
  if changed then
    value = pack('>BI8I8I8', 1, ends, count, previous)
    if recurs == 1 then written[key] = value end
    if ends == stored then
      call('SETRANGE', key, '0', value) -- keeps the TTL, and is quicker than SET
    else
      call('SET', key, value, 'PX', string.format('%d', ends + life - now + 1000))
    end
  elseif value ~= NONE and call('PTTL', key) == -1 then
    call('PEXPIRE', key, string.format('%d', ends + life - now + 1000))
  end
end

local reply = pack('<d', shift) .. table.concat(found)
if receipt then redis.pcall('SET', receipt, reply, 'PX', 10000) end
return reply
