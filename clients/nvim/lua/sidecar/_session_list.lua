--- The stored sessions as a tree, for the picker and for `:Sidecar sessions`.
local Page = require("sidecar._page")
local discovery = require("sidecar._discovery")
local sessions = require("sidecar._sessions")
local sidecar = require("sidecar")
local text = require("sidecar._text")

local M = {}

local FIRST_STEPS = {
  { "run", "Run an agent through the sidecar, in a terminal" },
  { "proxy", "Start the proxy and copy its URL" },
  { "import", "Import this folder's agent logs" },
  { "demo", "Watch a scripted agent outgrow its window" },
}

---@class (private) sidecar.ListEntry
---@field row sidecar.SessionRow
---@field prefix string Its place in the tree.

--- Those of this folder first, and otherwise newest first. Forks and subagents follow their parent.
---@return sidecar.ListEntry[]
function M.read()
  local here, elsewhere, unlisted, cursor = {}, {}, {}, nil
  repeat
    local page = assert(sidecar.request("session/list", { cursor = cursor }))
    for _, row in ipairs(page.sessions) do
      table.insert(discovery.is_here(row) and here or elsewhere, row)
      unlisted[row.sessionId] = true
    end
    cursor = page.nextCursor
  until not cursor
  local rows, roots, children, entries = vim.list_extend(here, elsewhere), {}, vim.defaulttable(), {}
  for _, row in ipairs(rows) do
    local parent = row.forkedFrom or row.parentId
    table.insert(unlisted[parent] and children[parent] or roots, row)
  end
  local function add(row, depth)
    if unlisted[row.sessionId] then
      unlisted[row.sessionId] = nil
      local branch = ("  "):rep(depth - 1) .. (row.forkedFrom and "└ fork: " or "└ subagent: ")
      table.insert(entries, { row = row, prefix = depth > 0 and branch or "" })
      for _, child in ipairs(children[row.sessionId]) do
        add(child, depth + 1)
      end
    end
  end
  for _, row in ipairs(vim.list_extend(roots, rows)) do -- Parents that name each other are under no root.
    add(row, 0)
  end
  return entries
end

---@param entry sidecar.ListEntry
---@return string
function M.label(entry)
  return ("%s%s · %s · %s"):format(
    entry.prefix,
    text.named(entry.row),
    text.usage(entry.row.usage),
    text.facts(entry.row)
  )
end

---@return sidecar.Page
function M.page()
  local page, entries = Page.new(), M.read()
  page:add({ { #entries > 0 and "Sessions" or "There are no sessions yet", "SidecarHeading" } })
  if #entries > 0 then
    page:legend({ { "<CR>", "follow" }, { "r", "rename" }, { "D", "delete" }, { "q", "close" } })
    page:add({})
  end
  for _, entry in ipairs(entries) do
    local row = entry.row
    page:add({
      { sessions.current and sessions.current.id == row.sessionId and "● " or "  ", "SidecarKey" },
      Page.dim(entry.prefix),
      text.name(row),
      Page.dim(("  %s · %s · %s"):format(text.usage(row.usage), text.facts(row), row.sessionId)),
    }, { session = row.sessionId })
  end
  page:heading("Start one")
  for _, step in ipairs(FIRST_STEPS) do
    page:add({ { ("  :Sidecar %-8s"):format(step[1]), "SidecarKey" }, step[2] }, { command = step[1] })
  end
  return page
end

return M
