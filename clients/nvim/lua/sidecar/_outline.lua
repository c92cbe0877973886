--- Any JSON as an outline in the manner of YAML, where text has its own line breaks.
local json = require("sidecar.json")

local M = {}

local FIRST = { role = 1, type = 2, name = 3, system = 4 }
-- An image is megabytes of base64, and a line that long slows every redraw.
local LONGEST_DATA = 2000
local NOT_DATA = "[^%w+/=:;,_-]"

---@param value any
---@return boolean
local function has_children(value)
  return type(value) == "table" and next(value) ~= nil and not getmetatable(value)
end

---@param value table
---@return any[]
local function ordered_keys(value)
  local keys = vim.tbl_keys(value)
  table.sort(keys, function(a, b)
    local rank_a, rank_b = FIRST[a] or math.huge, FIRST[b] or math.huge
    return rank_a < rank_b or (rank_a == rank_b and a < b)
  end)
  return keys
end

---@param value table
---@param indent string
---@param lines string[]
local function write(value, indent, lines)
  for _, key in ipairs(ordered_keys(value)) do
    local element, inner = value[key], indent .. "  "
    local label = indent .. (type(key) == "number" and "-" or (key:match("^[%w_]+$") or json.encode(key)) .. ":")
    if has_children(element) and type(key) == "number" then
      local first = #lines + 1
      write(element, inner, lines)
      lines[first] = label .. lines[first]:sub(#label + 1)
    elseif has_children(element) then
      lines[#lines + 1] = label
      write(element, inner, lines)
    elseif type(element) == "string" and #element > LONGEST_DATA and not element:find(NOT_DATA) then
      lines[#lines + 1] = ("%s %s # of %d bytes"):format(label, json.encode(element:sub(1, 60) .. "…"), #element)
    elseif type(element) == "string" and element:find('[\n"\\]') then
      lines[#lines + 1] = label .. " |"
      for line in vim.gsplit(element, "\n", { plain = true }) do
        lines[#lines + 1] = line == "" and "" or inner .. line
      end
    else
      lines[#lines + 1] = label .. " " .. (type(element) == "string" and '"' .. element .. '"' or json.encode(element))
    end
  end
end

---@param heading string
---@param value table
---@return string
function M.render(heading, value)
  local lines = { "# " .. heading, "" }
  write(value, "", lines)
  return table.concat(lines, "\n")
end

return M
