-- Makes the change of state that Apply in window.go makes, for each of KEYS.
-- ARGV[1] is the caller's clock, then an operation for each key. The reply is
-- the clock correction, then what each operation found. The caller works out
-- the answers from that, so only what changes a count is written twice.
local TAKE, REFUND, RESET, MAX_COUNT, MAX_LAG = 0, 1, 3, 2^53 - 1, 10000
local call, pack, unpackAt, format, floor = redis.call, struct.pack, struct.unpack, string.format, math.floor
local NONE, FOREIGN = '\1\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0', '?????????????????????????'
local keys, ops = KEYS, ARGV[1]
local sent, at = unpackAt('<d', ops)

-- An instance whose clock is over a second out counts on Redis's clock.
-- Some services refuse TIME.
local time, skew = redis.pcall('TIME'), 0
if time[1] then
  skew = time[1] * 1000 + floor(time[2] / 1000) - sent
  if skew >= -1000 and skew <= 1000 then skew = 0 end
end

local found, written = call('MGET', unpack(keys)), {}
for i = 1, #keys do
  local key, kind, sliding, times, limit, cost, window, now, charged = keys[i]
  kind, sliding, times, limit, cost, window, now, charged, at = unpackAt('<BBdddddd', ops, at)
  now = now + skew

  local value, version, ends, count, previous = written[key] or found[i] or NONE
  if kind == RESET then
    call('DEL', key)
    value, written[key] = NONE, NONE
  end
  if #value == 25 then version, ends, count, previous = unpackAt('>BI8I8I8', value) end

  local changed, life = false, window * sliding
  if version ~= 1 or ends > MAX_COUNT or count > MAX_COUNT or previous > MAX_COUNT then
    value, ends = FOREIGN, now + window
  else
    if ends - now > window + MAX_LAG then
      ends, changed = now + window, true
    elseif now >= ends then
      if count > 0 and now < ends + life then
        ends, count, previous = ends + window, 0, count
      else
        ends, count, previous = now + window, 0, 0
      end
    end
    if kind == TAKE and cost > 0 then
      local room = limit - count
      if previous > 0 then room = room - math.ceil(previous * math.min(ends - now, window) / window) end
      if times * cost > room then times = floor(room / cost) end
      if times > 0 then count, changed = count + times * cost, true end
    elseif kind == REFUND and charged == ends and count > 0 then
      count, changed = math.max(count - times * cost, 0), true
    elseif kind == REFUND and charged == ends - window and previous > 0 then
      previous, changed = math.max(previous - times * cost, 0), true
    end
  end
  found[i] = value

  -- The TTL only cleans up, a second late for the clocks left uncorrected.
  local ttl = format('%d', ends + life - now + 1000)
  if changed then
    value = pack('>BI8I8I8', 1, ends, count, previous)
    written[key] = value
    call('SET', key, value, 'PX', ttl)
  elseif value ~= NONE and call('PTTL', key) == -1 then
    call('PEXPIRE', key, ttl)
  end
end
return pack('<d', skew) .. table.concat(found)
