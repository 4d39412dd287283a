-- The change that storage.Record.Apply makes. This is the body of a function in
-- redis.lua, which has the variables that it does not declare.
local TAKE, PEEK, ADOPT, GRANT, UNBLOCK, RESET = 0, 1, 4, 5, 6, 7
local CALENDAR, SLIDING, IN_FLIGHT, BUCKET = 1, 2, 3, 4
local MAX_COUNT, MOST_COUNTS, DAY, LONGEST, SLACK = 2^53 - 1, 16, 864e8, 315576e10, 1 / 1024
local PREPAID = 0x70726570
local HEAD, COUNT = '<Bddddd', '<I4BBdddddHB'
local min, max, sub = math.min, math.max, string.sub

-- An operation is a list of items: a limit, and an amount to take from it. The first
-- item of each limit also holds the count of the key at hand.
local function readOp(from)
  local kind, items, thresholds, requests, at = read('<BBBd', input, from)
  local op = {kind = kind, requests = requests, byID = {}, thresholds = thresholds, thresholdsAt = at, guessed = 0, steps = 0, stepsAt = 0}
  at = at + 8 * thresholds
  for i = 1, items do
    local id, algorithm, size, amount, rate, window, opensTo, mark, missing, other, length, start = read('<I4BddddddddB', input, at)
    at = start + length
    op[i] = {
      id = id, algorithm = algorithm, rate = rate, size = size, window = window, opensTo = opensTo, amount = amount,
      description = sub(input, start, at - 1), mark = mark > 0 and {mark, missing, other}, newAnchor = algorithm == CALENDAR and other or 0,
      stored = false, changed = false, adopted = 0, time = 0, span = 0, used = 0, earlier = 0, anchor = 0, granted = 0, reported = 0,
    }
    op.byID[id] = op.byID[id] or op[i]
  end
  op.guessed, op.steps, op.stepsAt = read('<Bd', input, at)
  return op
end

-- The record at hand: its head, its prepaid units, and the counts that the operation does not name.
local offending, blocked, locked, lockouts, blocksSealed, countsSealed, prepaid, others

local function headEnds() return max(blocked, lockouts > 0 and locked + DAY or 0, blocksSealed, countsSealed) end

-- load returns when the record ends, or nil if the value is not one.
local function load(value, op)
  offending, blocked, locked, lockouts, blocksSealed, countsSealed, prepaid, others = 0, 0, 0, 0, 0, 0, 0, nil
  for i = 1, #op do
    local c = op[i]
    c.stored, c.changed, c.adopted, c.time, c.span, c.used, c.earlier = false, false, 0, 0, 0, 0, 0
    c.anchor, c.granted, c.reported = 0, 0, 0
  end
  local size, from, last = #value, 3, 0
  if size == 0 then return 0 end
  local start = sub(value, 1, 2)
  if start ~= '\2\0' then
    if start ~= '\2\1' or size < 43 then return nil end
    offending, blocked, locked, lockouts, blocksSealed, countsSealed, from = read(HEAD, value, from)
    for _, n in ipairs({blocked, locked, lockouts, blocksSealed, countsSealed}) do
      if not (n >= 0 and n <= MAX_COUNT) then return nil end
    end
    last = headEnds()
  end
  while from <= size do
    if from + 48 > size then return nil end
    local id, algorithm, adopted, time, span, used, other, granted, reported, length = read(COUNT, value, from)
    local to = from + 48 + length
    if not (to <= size and algorithm <= BUCKET and time >= 0 and span >= 0 and used >= 0 and other >= 0 and granted >= 0 and
      time <= MAX_COUNT and span <= MAX_COUNT and used <= MAX_COUNT and other <= MAX_COUNT and granted <= MAX_COUNT) then return nil end
    local ends, c = algorithm >= SLIDING and time + span or time, op.byID[id]
    if ends > last then last = ends end
    if id == PREPAID and algorithm == IN_FLIGHT and ends > now then prepaid = now < time and used + other or used end
    if ends <= now then -- it drops out
    elseif c and c.algorithm == algorithm then
      c.stored, c.adopted, c.time, c.span, c.used, c.granted, c.reported = from, adopted, time, span, used, granted, reported
      if algorithm == CALENDAR then c.anchor = other else c.earlier = other end
    else
      others = others or {}
      others[#others + 1] = from
    end
    from = to + 1
  end
  return last
end

-- advance brings a count up to now, as roll and refill do.
local function advance(c)
  local time = c.time
  if c.algorithm == BUCKET then
    if now > time then
      c.used, c.span = max(c.used - (now - time) * c.rate / c.window, 0), max(c.span - (now - time), 0)
      c.time = now
    end
  elseif now >= time then
    local follows = c.used > 0 and c.algorithm >= SLIDING and now < time + c.window
    c.time, c.span, c.earlier = follows and time + c.window or c.opensTo, c.window, follows and c.used or 0
    c.used, c.anchor, c.granted, c.reported = 0, c.newAnchor, 0, 0
  end
end

-- pass reports whether a count has reached a new threshold.
local function pass(c, op)
  local size, before = c.rate + c.granted, c.reported
  for i = 0, c.algorithm == CALENDAR and size > 0 and op.thresholds - 1 or -1 do
    local percent = read('<d', input, op.thresholdsAt + 8 * i)
    if percent > c.reported and (c.used - prepaid) * 100 >= size * percent then c.reported = percent end
  end
  return c.reported > before
end

local function keepUntilFull(c)
  local needed = math.ceil(min(c.used * c.window / c.rate - SLACK / 2, LONGEST))
  local longer = needed > c.span + 1
  if needed > c.span then c.span = needed end
  return longer
end

local function tidyHead()
  if blocked <= now then blocked = 0 end
  if blocksSealed <= now then blocksSealed = 0 end
  if countsSealed <= now then countsSealed = 0 end
  if lockouts == 0 or locked + DAY <= now then offending, locked, lockouts = 0, 0, 0 end
end

-- roomFor returns how many of a take's requests fit, and how many would if slots did not matter.
local function roomFor(op)
  local requests = op.requests
  local room, roomButForSlots = requests, requests
  for i = 1, #op do
    local c = op[i]
    local algorithm, fit = c.algorithm, requests
    if now >= c.time then advance(c) end
    if c.anchor ~= c.newAnchor then c.time, c.span, c.anchor, c.changed = c.opensTo, c.window, c.newAnchor, true end
    local used, size = c.used, c.granted > 0 and min(c.size + c.granted, MAX_COUNT) or c.size
    if algorithm == BUCKET then
      used = math.ceil(used - min(SLACK * c.rate / c.window, SLACK))
    elseif algorithm == IN_FLIGHT then
      used = used + c.earlier
    elseif c.earlier > 0 then
      used = used + math.floor(c.earlier * min(c.time - now, c.window) / c.window)
    end
    if size <= 0 then
      fit = 0
    elseif c.amount > 0 and c.amount * requests > size - used then
      fit = max(math.floor((size - used) / c.amount), 0)
    end
    if fit < room then room = fit end
    if fit < roomButForSlots and algorithm ~= IN_FLIGHT then roomButForSlots = fit end
  end
  return room, roomButForSlots
end

local function take(op)
  if blocked > now or locked > now then return false end
  local requests, changed = op.requests, false
  local room, roomButForSlots = roomFor(op)
  for i = 1, #op do
    local c = op[i]
    local amount = room * c.amount
    c.used = c.used + amount
    if c.algorithm == BUCKET and keepUntilFull(c) or op.thresholds > 0 and pass(c, op) or amount > 0 then c.changed = true end
    changed = changed or c.changed
  end
  if room > 0 and offending == 1 then offending, changed = 0, true end
  if room < requests and room == roomButForSlots and op.steps > 0 and prepaid == 0 then
    tidyHead()
    if offending == 0 then
      locked = now + read('<d', input, op.stepsAt + 8 * min(lockouts, op.steps - 1))
      offending, lockouts, changed = 1, min(lockouts + 1, MAX_COUNT), true
    end
  end
  return changed
end

local function changeBucket(c, amount, mark)
  local size = math.abs(amount)
  if mark then
    local deepest = max(size, mark[2] - max(c.earlier - mark[3], 0))
    size = min(size, deepest - max(c.time - mark[1], 0) * c.rate / c.window)
  end
  if amount < 0 then size = min(size, c.used) end
  if size <= 0 then return false end
  if amount < 0 then
    c.used, c.earlier = c.used - size, min(c.earlier + size, MAX_COUNT)
  else
    c.used = min(c.used + size, MAX_COUNT, LONGEST * c.rate / c.window)
  end
  keepUntilFull(c)
  return true
end

local function refund(c, amount, ends, guessed)
  local current, previous = ends == c.time, ends == c.time - c.window
  if guessed or c.algorithm == CALENDAR then
    current = max(now, c.time - c.span) < ends
    previous = now < ends + c.window
  end
  local field = current and 'used' or previous and 'earlier'
  if not field or c[field] == 0 then return false end
  c[field] = max(c[field] - amount, 0)
  return true
end

local function charge(c, amount, ends)
  local field = 'used'
  if now >= ends and c.algorithm >= SLIDING then field, ends = 'earlier', ends + c.window end
  if amount == 0 or now >= ends then return false end
  if c.used == 0 and c.earlier == 0 and c.granted == 0 then c.time = ends end
  c[field] = min(c[field] + amount, MAX_COUNT)
  return true
end

local function change(op, item, c)
  advance(c)
  local amount, mark = item.amount * op.requests, item.mark
  if op.kind == GRANT then
    c.granted = min(c.granted + amount, MAX_COUNT)
    return true
  end
  if c.algorithm == BUCKET then return changeBucket(c, amount, mark) end
  if amount < 0 then return refund(c, -amount, mark and mark[1] or 0, op.guessed == 1) end
  return charge(c, amount, mark and mark[1] or c.time)
end

local function amend(op)
  local newBlocked, newLocked, newLockouts, newOffending, seal = read('<ddddd', input, op.stepsAt + 8 * op.steps)
  if op.kind >= UNBLOCK then
    offending, blocked, locked, lockouts, blocksSealed = 0, 0, 0, 0, max(blocksSealed, seal)
    if op.kind == RESET then others, countsSealed = nil, max(countsSealed, seal) end
    return true
  end
  local adopts, changed = op.kind == ADOPT, false
  for _, item in ipairs(op) do
    local c = op.byID[item.id]
    local barred = adopts and (now < countsSealed or c.adopted == 1 and not c.changed)
    local applied = not barred and change(op, item, c)
    if c.id == PREPAID and c.algorithm == IN_FLIGHT and not adopts then
      if not applied and op.guessed == 0 then break end
      prepaid = c.used + c.earlier
    end
    if not adopts and pass(c, op) or applied then c.changed, changed = true, true end
    if applied and adopts then c.adopted = 1 end
    if applied and item.amount < 0 and c.algorithm ~= IN_FLIGHT and now < locked then offending, locked, lockouts = 0, now, max(lockouts - 1, 0) end
  end
  if lockouts == 0 then locked = 0 end
  if adopts and now < blocksSealed then return changed end
  if newBlocked > blocked then blocked, changed = newBlocked, true end
  if newLocked > locked then offending, locked, lockouts, changed = newOffending, newLocked, newLockouts, true end
  return changed
end

-- Of the record that is being written: when it ends, and how long to keep it.
local last, life

local function note(algorithm, time, span)
  local ends, opened = algorithm >= SLIDING and time + span or time, algorithm == BUCKET and time or time - span
  local left = ends - (opened > now and opened or now)
  if ends > last then last = ends end
  if left > life then life = left end
  return ends > now
end

-- copy returns a stored count as it is.
local function copy(value, from)
  local _, algorithm, _, time, span, _, _, _, _, length = read(COUNT, value, from)
  note(algorithm, time, span)
  return sub(value, from, from + 48 + length)
end

local function dropSoonest(value, kept)
  local function order(from)
    local id, algorithm, _, time, span = read(COUNT, value, from)
    return algorithm >= SLIDING and time + span or time, id
  end
  table.sort(others, function(a, b)
    local aEnds, aID = order(a)
    local bEnds, bID = order(b)
    return aEnds > bEnds or aEnds == bEnds and aID > bID
  end)
  while #others > 0 and #others + kept > MOST_COUNTS do others[#others] = nil end
end

local function encode(value, op)
  local record, kept = '\2\0', 0
  last, life = 0, 0
  if blocked + lockouts + blocksSealed + countsSealed > 0 then
    tidyHead()
    last = headEnds()
    if last > 0 then record, life = '\2\1' .. pack(HEAD, offending, blocked, locked, lockouts, blocksSealed, countsSealed), last - now end
  end
  for i = 1, #op do
    local c = op[i]
    if c.changed and note(c.algorithm, c.time, c.span) then
      record = record .. pack(COUNT, c.id, c.algorithm, c.adopted, c.time, c.span, c.used, c.earlier + c.anchor, c.granted, c.reported, #c.description) .. c.description
      kept = kept + 1
    elseif c.stored and not c.changed then
      record, kept = record .. copy(value, c.stored), kept + 1
    end
  end
  if others then
    if #others + kept > MOST_COUNTS then dropSoonest(value, kept) end
    for i = 1, #others do record = record .. copy(value, others[i]) end
  end
  return record
end

-- A TTL only cleans up, a second late for the clocks left uncorrected.
local function ttl(microseconds) return string.format('%d', math.floor(microseconds / 1000) + 1000) end

local function opOf(i)
  local op = ops[sizes[i]]
  op.whole = op.whole or readOp(op[REST])
  return op.whole
end

local function fits(value, op)
  return load(value, op) and blocked <= now and locked <= now and roomFor(op) == op.requests
end

-- step returns the value that it leaves.
local function step(key, value, op)
  local wasLast = load(value, op)
  if not wasLast and op.kind == RESET then wasLast = load('', op) end
  if not wasLast or not (op.kind == TAKE and take(op) or op.kind ~= TAKE and amend(op)) then
    if value ~= '' and call('PTTL', key) == -1 then call('PEXPIRE', key, ttl(wasLast and max(wasLast - now, 0) or DAY)) end
    return value
  end
  local record = encode(value, op)
  if #record == 2 then
    call('DEL', key)
    return ''
  elseif last == wasLast and #record == #value then
    call('SETRANGE', key, '0', record)
  else
    call('SET', key, record, 'PX', ttl(life))
  end
  return record
end

-- This makes the steps for some of the keys. Several are takes, as in storage.Together.
return function(first, last)
  local vetoed = false
  for i = first, first < last and last or 0 do
    vetoed = vetoed or not fits(found[i], opOf(i))
  end
  for i = first, last do
    local op = opOf(i)
    if op.kind ~= PEEK and not (vetoed and fits(found[i], op)) then written[keys[i]] = step(keys[i], found[i], op) end
  end
end
