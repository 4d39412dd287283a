-- Applies an operation to each of KEYS, and replies with what
-- each operation found. The caller works out the answers from that.
--
-- ARGV[1] is the operations, as call.go writes them. ARGV[2], if given, names a receipt.
-- ARGV[3] is given if the call has been sent before.
--
-- miniredis makes the assignments of a list one by one, so no list both reads a
-- variable and sets it in another place.
local TAKE, PEEK, CALENDAR, BUCKET = 0, 1, 1, 4
local call, pack, read, sub, find = redis.call, struct.pack, struct.unpack, string.sub, string.find
local keys, input, receipt = KEYS, ARGV[1], ARGV[2]
local asks, now, expected, at = read('<Bdd', input, #keys + 1)

-- A call that has run before only repeats its reply. The receipt is not among
-- KEYS, or a cluster would refuse the call while their slot moves.
if receipt then
  local reply = redis.pcall('MGET', receipt)[1]
  if reply then return reply end
  -- It may also have run on a server that refuses receipts. These then fail.
  if ARGV[3] then
    call('MGET', receipt)
    call('DEL', receipt)
  end
end

-- Some services refuse TIME.
local told = 0
if asks > 0 then
  local time = redis.pcall('TIME')
  if time[1] then told = time[1] * 1e6 + time[2] end
  if asks == 2 and told > 0 and math.abs(told - expected) > 1e6 then return pack('<d', told) end
end

-- To make step.lua's functions takes longer than most calls do, so it waits until they are needed.
local step, fits
local function makeStep()
--step.lua
end

-- Of a take from windows, a list of each one's ID, algorithm, room, amount and description.
-- A calendar limit also has an entry in calendars.
local ops = {}
while at <= #input do
  local kind, recurs, joined, items, thresholds, requests, size, from = read('<BBBBBdI4', input, at)
  local op = {0, 0, 0, 0, 0, at = at, kind = kind, recurs = recurs, joined = joined, size = 2, calendars = false, thresholds = false}
  if thresholds > 0 then
    op.thresholds = {read('<' .. string.rep('d', thresholds), input, from)}
    from = table.remove(op.thresholds)
  end
  for i = 1, kind == TAKE and 5 * items or 0, 5 do
    local id, algorithm, most, amount = read('<I4Bdd', input, from)
    local length = string.byte(input, from + 69)
    op[i], op[i + 1], op[i + 2], op[i + 3], op[i + 4] = id, algorithm, most, amount * requests, sub(input, from + 69, from + 69 + length)
    if algorithm == CALENDAR then
      op.calendars = op.calendars or {}
      op.calendars[i] = {max = read('<d', input, from + 21), anchor = read('<d', input, from + 61)}
    end
    op.size, from = (algorithm == BUCKET or amount == 0) and -math.huge or op.size + 49 + length, from + 70 + length
  end
  ops[#ops + 1] = op
  at = at + size
end

-- isNews reports whether a calendar's count has to move, or may have passed a threshold.
local function isNews(limit, thresholds, used, anchor, reported)
  for i = 1, thresholds and #thresholds or 0 do
    if thresholds[i] > reported and used * 100 >= limit.max * thresholds[i] then return true end
  end
  return anchor ~= limit.anchor
end

-- patchOf is the commonest step: the record is just the take's windows, which are running
-- and have room. If that is so, it returns the new bytes from the first count's used on.
local function patchOf(value, op)
  if #value ~= op.size or #value == 2 then return nil end
  local from, patch = 1, nil
  for i = 1, #op, 5 do
    local start, id, algorithm, _, ends, _, used, previous = read('<HI4BBdddd', value, from)
    used = used + op[i + 3]
    if not (id == op[i] and algorithm == op[i + 1] and ends > now and (patch or start == 2)) then return nil end
    if algorithm == CALENDAR then
      if isNews(op.calendars[i], op.thresholds, used, previous, read('<H', value, from + 48)) then return nil end
      previous = 0
    end
    local _, last = find(value, op[i + 4], from + 50, true)
    if not (used + previous <= op[i + 2] and last == from + 49 + #op[i + 4]) then return nil end
    patch = patch and patch .. sub(value, from - 16 - #op[i - 1], from + 23) .. pack('<d', used) or pack('<d', used)
    from = last - 1
  end
  return patch
end

local found, sizes, written = call('MGET', unpack(keys)), {string.byte(input, 1, #keys)}, {}

-- Takes that are joined stand or fall together, as in storage.Together. If one of them is
-- refused, those that fit are vetoed. together looks at the group that starts with key i.
local groupEnds, patches, fitting, vetoed = 0, nil, nil, false
local function together(i)
  patches, fitting, vetoed = patches or {}, fitting or {}, false
  repeat
    local op, value = ops[sizes[i]], written[keys[i]] or found[i] or ''
    patches[i] = patchOf(value, op)
    if not (patches[i] or step) then step, fits = makeStep() end
    fitting[i] = patches[i] or #value <= 60000 and fits(value, op.at)
    vetoed = vetoed or not fitting[i]
    groupEnds = i
    i = i + 1
  until op.joined == 0
end

for i = 1, #keys do
  local key, op = keys[i], ops[sizes[i]]
  if op.joined == 1 and i > groupEnds then together(i) end
  local value = written[key] or found[i] or ''
  if #value > 60000 then value = '?' end
  found[i], sizes[i] = value, #value
  if op.kind ~= PEEK and not (i <= groupEnds and vetoed and fitting[i]) then
    local patch = i <= groupEnds and patches[i] or patchOf(value, op)
    if patch then
      call('SETRANGE', key, '24', patch) -- keeps the TTL, and is quicker than SET
      if op.recurs == 1 then value = sub(value, 1, 24) .. patch .. sub(value, 25 + #patch) end
    else
      if not step then step, fits = makeStep() end
      value = step(key, value, op.at)
    end
  end
  if op.recurs == 1 then written[key] = value end
end

local reply = pack('<d' .. string.rep('H', #keys), told, unpack(sizes)) .. table.concat(found)
if receipt then redis.pcall('SET', receipt, reply, 'PX', 10000) end
return reply
