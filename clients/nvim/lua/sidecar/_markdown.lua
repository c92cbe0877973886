--- The structure of the daemon's Markdown: where turns and items start, and the links to neighbouring pages.
local M = {}

---@class (private) sidecar.Structure
---@field folds string[] By line, for 'foldexpr'.
---@field targets table<integer, sidecar.Target> By line.
---@field headings table<integer, integer> The line of each item.
---@field links { Earlier?: string, Later?: string }

--- All text from a conversation is in fences, so what is outside them is the daemon's.
---@param lines string[]
---@return sidecar.Structure
function M.structure(lines)
  local found = { folds = {}, targets = {}, headings = {}, links = {} }
  local fence, target, depth, level = nil, nil, 0, 0
  for number, line in ipairs(lines) do
    local start = ""
    if fence then
      fence = line ~= fence and fence or nil
    elseif line:find("^# Turn %d+$") then
      start, target, depth, level = ">", nil, 1, 1
    elseif line:find("^## ") then
      local item = tonumber(line:match("^## Item (%d+) "))
      start, target, level = ">", item and { item = item }, depth + 1
      found.headings[item or 0] = number
    elseif line == "---" or line:find("^%- %a+: <sidecar://") then
      local direction, uri = line:match("^%- (%a+): <(.*)>$")
      found.links[direction or ""], target, level = uri, nil, 0
    else
      fence = line:match("^(```+)%a*$") or line:match("^(~~~+)%a*$")
    end
    found.folds[number], found.targets[number] = start .. level, target
  end
  return found
end

return M
