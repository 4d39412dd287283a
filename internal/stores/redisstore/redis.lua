-- Applies an operation to each of KEYS, and replies with what
-- each operation found. The caller works out the answers from that.
--
-- ARGV[1] is the operations, as call.go writes them. ARGV[2], if given, names a receipt.
-- ARGV[3] is given if the call has been sent before.
--
-- miniredis makes the assignments of a list one by one, so no list both reads a
-- variable and sets it in another place.
local call, pack, read = redis.call, struct.pack, struct.unpack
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

-- Most operations have one of two shortcuts, which shortcuts.go describes. An
-- operation is a list of these six values, and then seven for each window.
local JOINED, RECURS, REST, SIZE, FIRST, TTL = 1, 2, 3, 4, 5, 6
local ops = {}
while at <= #input do
  local joined, recurs, windows, ends, first, ttl, size, from = read('<BBBI4Hc0Bc0H', input, at)
  local op = {joined, recurs, 0, size, first, ttl, 0, 0, 0, 0, 0, 0, 0}
  for i = 7, 7 * windows, 7 do
    op[i], op[i + 1], op[i + 2], op[i + 3], op[i + 4], op[i + 5], op[i + 6], from = read('<Bc0Bc0Bc0dddd', input, from)
  end
  op[REST], ops[#ops + 1], at = from, op, ends + 1
end

local found, sizes = call('MGET', unpack(keys)), {string.byte(input, 1, #keys)}
local written, patches, steps
local groupStarts, shortcuts = 1, true
for i = 1, #keys do
  local op = ops[sizes[i]]
  local value = written and written[keys[i]] or found[i] or ''
  local patch = false
  if value == '' then
    patch = op[FIRST] ~= '' and op[FIRST]
  elseif #value == op[SIZE] then
    local from, patched = 1, 0
    for k = 7, #op, 7 do
      local head, ends, _, used, other, tail, to = read(op[k], value, from)
      used = used + op[k + 4]
      local anchor, mark = op[k + 5], op[k + 6]
      if head == op[k + 1] and tail == op[k + 2] and ends > now and (mark == 0 or mark == ends and used >= 0) and
        (anchor < 0 and used + other <= op[k + 3] or other == anchor and used <= op[k + 3]) then
        patch = patch and patch .. string.sub(value, patched, from + 21) .. pack('<d', used) or pack('<d', used)
        from, patched = to, to - #tail - 8
      else
        patch = false
        break
      end
    end
  elseif #value > 60000 then
    value = '?'
  end
  found[i], shortcuts = value, shortcuts and patch

  if patch and i == groupStarts and op[JOINED] + op[RECURS] == 0 and value ~= '' then -- the commonest case
    call('SETRANGE', keys[i], '24', patch)
    groupStarts = i + 1
  elseif op[JOINED] == 1 then -- it waits for the last of its group
    patches = patches or {}
    patches[i] = patch
  elseif shortcuts then
    for k = groupStarts, i do
      local key, own, bytes = keys[k], ops[sizes[k]], k == i and patch or patches[k]
      if found[k] == '' then
        call('SET', key, bytes, 'PX', own[TTL])
      else
        call('SETRANGE', key, '24', bytes) -- keeps the TTL, and is quicker than SET
      end
      if own[RECURS] == 1 then
        written = written or {}
        written[key] = string.sub(found[k], 1, 24) .. bytes .. string.sub(found[k], 25 + #bytes)
      end
    end
    groupStarts = i + 1
  else
    -- To make step.lua's functions takes longer than most calls do, so it waits until they are needed.
    steps = steps or (function()
--step.lua
    end)()
    written = written or {}
    steps(groupStarts, i)
    groupStarts, shortcuts = i + 1, true
  end
end

for i = 1, #keys do sizes[i] = #found[i] end
local reply
if #keys == 1 then
  reply = pack('<dH', told, sizes[1]) .. found[1]
else
  table.insert(found, 1, pack('<d' .. string.rep('H', #keys), told, unpack(sizes)))
  reply = table.concat(found) -- Lua hashes each string that it makes, so this is made once
end
if receipt then redis.pcall('SET', receipt, reply, 'PX', 10000) end
return reply
