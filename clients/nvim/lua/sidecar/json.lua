--- JSON that comes back as it went in. `vim.json` alone rounds numbers, and orders keys differently in each process,
--- which would break a provider's prompt cache.
local M = {}

--- JSON text that is sent as it is. An integer that a Lua number cannot hold is decoded as one.
---@class sidecar.json.Raw
---@field text string
local Raw = {}

function Raw:__tostring()
  return self.text
end

function Raw:__eq(other)
  return self.text == other.text
end

local LARGEST_EXACT = "9007199254740992"
local LONG_NUMBER = ("%d"):rep(#LARGEST_EXACT)
local BACKSLASH = ("\\"):byte()

---@param text string Valid JSON.
---@return sidecar.json.Raw
function M.raw(text)
  vim.json.decode(text) -- Broken text would spoil the whole frame around it.
  return setmetatable({ text = text }, Raw)
end

---@param number number
---@return string
local function number_text(number)
  if number ~= number or math.abs(number) == math.huge then
    error(("JSON has no %s"):format(number), 0)
  elseif number % 1 == 0 and math.abs(number) <= 2 ^ 53 then
    return ("%.0f"):format(number)
  end
  for digits = 15, 16 do
    local text = ("%." .. digits .. "g"):format(number)
    if tonumber(text) == number then
      return text
    end
  end
  return ("%.17g"):format(number)
end

---@param value any
---@param out string[]
local function write(value, out)
  if type(value) == "number" then
    out[#out + 1] = number_text(value)
  elseif type(value) ~= "table" then
    out[#out + 1] = vim.json.encode(value)
  elseif getmetatable(value) == Raw then
    out[#out + 1] = value.text
  elseif vim.islist(value) then
    out[#out + 1] = "["
    for index, element in ipairs(value) do
      out[#out + 1] = index > 1 and "," or nil
      write(element, out)
    end
    out[#out + 1] = "]"
  else
    local keys = vim.tbl_keys(value)
    for _, key in ipairs(keys) do
      if type(key) ~= "string" then
        error("JSON has no list with holes, and no keys but strings; use vim.NIL for null", 0)
      end
    end
    table.sort(keys)
    out[#out + 1] = "{"
    for index, key in ipairs(keys) do
      out[#out + 1] = (index > 1 and "," or "") .. vim.json.encode(key) .. ":"
      write(value[key], out)
    end
    out[#out + 1] = "}"
  end
end

--- `{}` is a list, `vim.empty_dict()` an object and `vim.NIL` null. Keys are sorted.
---@param value any
---@return string
function M.encode(value)
  local out = {}
  write(value, out)
  return table.concat(out)
end

--- The JSON of `value` as it is now, whatever happens to the table later.
---@param value any
---@return sidecar.json.Raw
function M.freeze(value)
  return setmetatable({ text = M.encode(value) }, Raw)
end

---@param text string
---@param opening integer
---@return integer
local function closing_quote(text, opening)
  local quote = opening
  repeat
    quote = text:find('"', quote + 1, true) or error("JSON ends inside a string", 0)
    local before = quote - 1
    while text:byte(before) == BACKSLASH do
      before = before - 1
    end
  until (quote - before) % 2 == 1
  return quote
end

--- Turns each integer that would be rounded into `{"<key>": "<digits>"}`.
---@param text string
---@param key string
---@return string
local function box_integers(text, key)
  local pieces, copied = {}, 0
  local start = text:find('["%d-]')
  while start do
    local token = text:match("^[%d.eE+-]+", start)
    local stop = token and start + #token - 1 or closing_quote(text, start)
    local digits = token and token:match("^-?(%d+)$") or ""
    if #digits > #LARGEST_EXACT or (#digits == #LARGEST_EXACT and digits > LARGEST_EXACT) then
      pieces[#pieces + 1] = ('%s{"%s":"%s"}'):format(text:sub(copied + 1, start - 1), key, token)
      copied = stop
    end
    start = text:find('["%d-]', stop + 1)
  end
  return table.concat(pieces) .. text:sub(copied + 1)
end

---@param value any
---@param key string
---@return any
local function unbox(value, key)
  if type(value) == "table" then
    if value[key] then
      return setmetatable({ text = value[key] }, Raw)
    end
    for name, element in pairs(value) do
      value[name] = unbox(element, key)
    end
  end
  return value
end

--- The inverse of `encode`. An integer beyond 2^53 becomes a `sidecar.json.Raw`.
---@param text string
---@return any
function M.decode(text)
  if not text:find(LONG_NUMBER) then
    return vim.json.decode(text)
  end
  local key = require("sidecar._text").unique()
  return unbox(vim.json.decode(box_integers(text, key)), key)
end

return M
