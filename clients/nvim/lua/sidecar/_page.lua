--- The lines of a view, with their highlights and what each is about. Text is never parsed, so it cannot be markup.
local M = {}

---@alias (private) sidecar.Chunk string|[string, string] Text, or text and its highlight group.

--- What a key acts on.
---@class (private) sidecar.Target
---@field item? integer
---@field items? integer[] All of a file's or a command's, of which `item` is the largest.
---@field pin? sidecar.Pin
---@field compaction? sidecar.CompactionRow
---@field session? string
---@field command? string A subcommand.

---@class (private) sidecar.Page
---@field lines string[]
---@field marks { line: integer, from: integer, to: integer, group: string }[]
---@field targets table<integer, sidecar.Target> By line.
local Page = {}
Page.__index = Page

---@return sidecar.Page
function M.new()
  return setmetatable({ lines = {}, marks = {}, targets = {} }, Page)
end

---@param chunks sidecar.Chunk[]
---@param target? sidecar.Target
function Page:add(chunks, target)
  local line, number = "", #self.lines + 1
  for _, chunk in ipairs(chunks) do
    local from = #line
    line = line .. (type(chunk) == "table" and chunk[1] or chunk)
    if type(chunk) == "table" then
      table.insert(self.marks, { line = number, from = from, to = #line, group = chunk[2] })
    end
  end
  self.lines[number], self.targets[number] = line, target
end

---@param title string
function Page:heading(title)
  self:add({})
  self:add({ { title, "SidecarHeading" } })
end

---@param words string
---@return sidecar.Chunk
function M.dim(words)
  return { words, "SidecarDim" }
end

--- A line that names keys.
---@param keys [string, string][]
function Page:legend(keys)
  local chunks = {}
  for index, key in ipairs(keys) do
    vim.list_extend(chunks, { index > 1 and "  " or "", { key[1], "SidecarKey" }, M.dim(" " .. key[2]) })
  end
  self:add(chunks)
end

return M
