-- Goes before redis.lua on a server whose Lua has no struct library, such as
-- miniredis. It has the little-endian fields that redis.lua uses: the integers B, H and
-- I4, the double d, the skipped byte x, and c, a string whose length c0 takes from the field before.
local struct = {}

local sizes = {B = 1, H = 2, I = 4, d = 8, x = 1}

local function fields(layout) return string.gmatch(layout, '([BHIdxc])(%d*)') end

local function bigEndian(n, size)
  local text = ''
  for _ = 1, size do
    local high = math.floor(n / 256)
    text = string.char(n - high * 256) .. text
    n = high
  end
  return text
end

local function number(text)
  local n = 0
  for i = 1, #text do n = n * 256 + string.byte(text, i) end
  return n
end

-- A double is a sign bit, 11 bits of exponent and 52 of fraction.
local function packDouble(n)
  if n == 0 then return bigEndian(0, 8) end
  local mantissa, exponent = math.frexp(math.abs(n))
  local fraction = mantissa * 2^53 - 2^52
  local high = math.floor(fraction / 2^48)
  local top = (exponent + 1022) * 16 + high
  if n < 0 then top = top + 32768 end
  return string.reverse(bigEndian(top, 2) .. bigEndian(fraction - high * 2^48, 6))
end

local function readDouble(text)
  text = string.reverse(text)
  local top = number(string.sub(text, 1, 2))
  local exponent = math.floor(top / 16) % 2048
  if exponent == 0 then return 0 end
  local n = math.ldexp((16 + top % 16) * 2^48 + number(string.sub(text, 3)), exponent - 1075)
  if top >= 32768 then return -n end
  return n
end

function struct.pack(layout, ...)
  local values, parts = {...}, {}
  for field in fields(layout) do
    local n = values[#parts + 1]
    parts[#parts + 1] = field == 'd' and packDouble(n) or string.reverse(bigEndian(n, sizes[field]))
  end
  return table.concat(parts)
end

function struct.unpack(layout, text, from)
  local values, at = {}, from or 1
  for field, length in fields(layout) do
    local size = sizes[field] or length == '0' and table.remove(values) or tonumber(length)
    local part = string.sub(text, at, at + size - 1)
    if field ~= 'x' then
      values[#values + 1] = field == 'c' and part or field == 'd' and readDouble(part) or number(string.reverse(part))
    end
    at = at + size
  end
  values[#values + 1] = at
  return unpack(values)
end

