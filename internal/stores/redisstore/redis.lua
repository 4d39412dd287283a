-- Applies an operation to each of KEYS, and replies with what
-- each operation found. The caller works out the answers from that.
--
-- ARGV[1] is the operations, as call.go writes them. ARGV[2], if given, names a receipt.
-- ARGV[3] is given if the call has been sent before.
--
-- miniredis makes the assignments of a list one by one, so no list both reads a
-- variable and sets it in another place.
local TAKE, PEEK, BUCKET = 0, 1, 4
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
local step
local function makeStep()
--step.lua
end

-- Of a take from windows, a list of each one's ID, algorithm, room, amount and description.
local ops = {}
while at <= #input do
  local kind, recurs, items, requests, size, from = read('<BBBdI4', input, at)
  local op = {0, 0, 0, 0, 0, at = at, kind = kind, recurs = recurs, size = 2}
  for i = 1, kind == TAKE and recurs == 0 and 5 * items or 0, 5 do
    local id, algorithm, most, amount = read('<I4Bdd', input, from)
    local length = string.byte(input, from + 69)
    op[i], op[i + 1], op[i + 2], op[i + 3], op[i + 4] = id, algorithm, most, amount * requests, sub(input, from + 69, from + 69 + length)
    op.size, from = (algorithm == BUCKET or amount == 0) and -math.huge or op.size + 39 + length, from + 70 + length
  end
  ops[#ops + 1] = op
  at = at + size
end

-- addInPlace is the commonest step: the record is just the take's windows, which are
-- running and have room. It reports whether that was so.
local function addInPlace(key, value, op)
  local from, patch = 1, nil
  for i = 1, #op, 5 do
    local start, id, algorithm, _, ends, _, used, previous = read('<HI4BBdddd', value, from)
    used = used + op[i + 3]
    if not (id == op[i] and algorithm == op[i + 1] and ends > now and used + previous <= op[i + 2] and (patch or start == 2)) then return false end
    local _, last = find(value, op[i + 4], from + 40, true)
    if last ~= from + 39 + #op[i + 4] then return false end
    patch = patch and patch .. sub(value, from - 6 - #op[i - 1], from + 23) .. pack('<d', used) or pack('<d', used)
    from = last - 1
  end
  call('SETRANGE', key, '24', patch) -- keeps the TTL, and is quicker than SET
  return true
end

local found, sizes, written = call('MGET', unpack(keys)), {string.byte(input, 1, #keys)}, {}
for i = 1, #keys do
  local key, op = keys[i], ops[sizes[i]]
  local value = written[key] or found[i] or ''
  if #value > 60000 then value = '?' end
  found[i], sizes[i] = value, #value
  if op.kind ~= PEEK and not (#value == op.size and #value > 2 and addInPlace(key, value, op)) then
    step = step or makeStep()
    value = step(key, value, op.at)
  end
  if op.recurs == 1 then written[key] = value end
end

local reply = pack('<d' .. string.rep('H', #keys), told, unpack(sizes)) .. table.concat(found)
if receipt then redis.pcall('SET', receipt, reply, 'PX', 10000) end
return reply
