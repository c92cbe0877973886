--- Search, into the quickfix list. Each entry opens its item whole, at the match.
local async = require("sidecar._async")
local sources = require("sidecar._sources")
local text = require("sidecar._text")

local M = {}

local MOST_HITS = 200
local CHARACTERS_BEFORE_A_MATCH = 24

--- The list and the entry that were last gone to.
---@type integer[]?
local visited

--- The excerpt on one line, with the match near its start, where no window cuts it off.
---@param hit sidecar.Hit
---@return string
local function summary(hit)
  local line = text.line(hit.excerpt, 1000)
  local at = hit.match and line:find(text.line(hit.match, 1000), 1, true) or 1
  local skipped = vim.fn.strchars(line:sub(1, at - 1)) - CHARACTERS_BEFORE_A_MATCH
  return text.line(skipped > 0 and "…" .. vim.fn.strcharpart(line, skipped) or line, 200)
end

--- The word or two before the match, which tell it from an earlier one.
---@param hit sidecar.Hit
---@return string
local function lead_in(hit)
  local at = hit.match and hit.excerpt:find(hit.match, 1, true)
  return at and hit.excerpt:sub(1, at - 1):match("%s(%S*%s*%S+%s*)$") or ""
end

---@param words string
---@return string
local function pattern(words)
  return table.concat(vim.split(vim.fn.escape(words, "\\"), "%s+", { trimempty = true }), [[\_s\+]])
end

--- In a task.
---@param session sidecar.Session
---@param query string
function M.run(session, query)
  local hits = assert(session:search({ query = query, limit = MOST_HITS + 1, ranked = true })).hits
  if #hits == 0 then
    async.stop(("Nothing matches in %s."):format(text.named(session)))
  end
  local entries = vim.tbl_map(function(hit)
    return {
      filename = sources.uri(session.id, ("item/%d.md"):format(hit.itemId)),
      module = ("Item %d · %s · turn %d"):format(hit.itemId, hit.kind, hit.turn),
      text = summary(hit),
      valid = true,
      user_data = { item = hit.itemId, match = hit.match or query, lead_in = lead_in(hit) },
    }
  end, vim.list_slice(hits, 1, MOST_HITS))
  local count = #hits > MOST_HITS and ("The best %d of more hits"):format(MOST_HITS) or text.count(#hits, "hit")
  local title = ("%s for %q in %s"):format(count, text.line(query, 60), text.named(session))
  vim.fn.setqflist({}, " ", { items = entries, title = title, context = { sidecar = session.id } })
  vim.cmd("botright copen")
  vim.wo[0][0].wrap = false
  if #hits > MOST_HITS then
    text.notify(title .. ". More words narrow the search.")
  end
end

--- Moves to the match, if the current buffer is that of the quickfix list's current entry.
---@param structure sidecar.Structure
---@param condition? "unless visited"
function M.go_to_hit(structure, condition)
  local list = vim.fn.getqflist({ id = 0, idx = 0, items = true })
  local entry = list.items[list.idx]
  local hit = entry and entry.bufnr == vim.api.nvim_get_current_buf() and entry.user_data
  local is_due = not (condition and vim.deep_equal(visited, { list.id, list.idx }))
  if type(hit) == "table" and structure.headings[hit.item] and is_due then
    visited = { list.id, list.idx }
    vim.fn.cursor(structure.headings[hit.item] + 1, 1)
    vim.fn.search([[^\(```\|\~\~\~\)]], "W") -- Past the daemon's own label.
    if vim.fn.search([[\c\V]] .. pattern(hit.lead_in) .. [[\_s\*\zs]] .. pattern(hit.match), "W") == 0 then
      vim.fn.search([[\c\V]] .. pattern(hit.match), "W")
    end
    vim.cmd("normal! zvzz")
  end
end

-- A list holds excerpts, which must not outlive a redaction.
vim.api.nvim_create_autocmd("User", {
  group = vim.api.nvim_create_augroup("sidecar.search", {}),
  pattern = { "SidecarChanged", "SidecarListed" },
  callback = function(event)
    local is_erased = event.data.kind == "redact" or event.data.kind == "delete"
    for number = 1, is_erased and vim.fn.getqflist({ nr = "$" }).nr or 0 do
      if
        vim.deep_equal(vim.fn.getqflist({ nr = number, context = true }).context, { sidecar = event.data.sessionId })
      then
        vim.fn.setqflist({}, "r", { nr = number, items = {}, title = "Cleared: its session was redacted or deleted" })
      end
    end
  end,
})

return M
