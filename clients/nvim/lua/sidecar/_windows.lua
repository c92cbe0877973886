--- The windows that show documents: their options, and the reader's place when the text changes.
local text = require("sidecar._text")

local api = vim.api

local M = {}

-- A real agent's tool definitions take many screens, and never change.
local STARTS_FOLDED = "^## Tools %("
local LINES_TO_A_FOLDS_TEXT = 12

---@param mods? table A command's modifiers.
---@return boolean
function M.wants_split(mods)
  return mods ~= nil and (mods.vertical or mods.horizontal or (mods.tab or 0) > 0 or (mods.split or "") ~= "")
end

--- For the current buffer in the current window.
---@param filetype string
function M.set_options(filetype)
  local options = vim.wo[0][0]
  options.linebreak, options.breakindent = true, true -- A paragraph of a message is one long line.
  if filetype == "markdown" then
    options.foldmethod, options.foldexpr = "expr", "v:lua.require'sidecar._documents'.fold()"
    options.foldlevel, options.foldtext = 99, "v:lua.require'sidecar._windows'.fold_text()"
  elseif filetype == "sidecar" then
    options.breakindentopt, options.cursorline, options.list, options.spell = "shift:2", true, false, false
    options.number, options.relativenumber, options.foldenable = false, false, false
  end
end

--- For 'foldtext': the heading, and the first words under it.
---@return string
function M.fold_text()
  local last = math.min(vim.v.foldend, vim.v.foldstart + LINES_TO_A_FOLDS_TEXT)
  local lines = api.nvim_buf_get_lines(0, vim.v.foldstart - 1, last, true)
  local words = table.concat(lines, "\n"):match("\n[`~][`~][`~]+%a*\n(.*)") or ""
  return ("%s  %s "):format(lines[1], text.line((words:gsub("\n[`~][`~][`~].*", "")), 100))
end

--- Calls `visit` for each heading that no closed fold hides, from the top.
---@param structure sidecar.Structure
---@param visit fun(line: integer, is_closed: boolean)
local function each_heading(structure, visit)
  for line, fold in ipairs(structure.folds) do
    local closed = fold:find("^>") and vim.fn.foldclosed(line)
    if closed == -1 or closed == line then
      visit(line, closed == line)
    end
  end
end

--- How far an item has moved from a line: by its heading or, in a view, by its nearest row.
---@param item integer?
---@param line integer
---@param old sidecar.Structure
---@param new sidecar.Structure
---@return integer
local function shift_of(item, line, old, new)
  if new.headings[item] and old.headings[item] then
    return new.headings[item] - old.headings[item]
  end
  local nearest
  for row, target in pairs(item and new.targets or {}) do
    if target.item == item and not (nearest and math.abs(nearest) <= math.abs(row - line)) then
      nearest = row - line
    end
  end
  return nearest or 0
end

---@param old sidecar.Structure
---@return fun(new: sidecar.Structure)
local function bookmark_window(old)
  local view, last = vim.fn.winsaveview(), vim.fn.line("$")
  local item, was_closed = (old.targets[view.lnum] or {}).item, {}
  each_heading(old, function(line, is_closed)
    was_closed[vim.fn.getline(line)] = is_closed
  end)
  return function(new)
    each_heading(new, function(line, is_closed)
      local heading = vim.fn.getline(line)
      if vim.F.if_nil(was_closed[heading], heading:find(STARTS_FOLDED) and true) == not is_closed then
        vim.cmd(("silent! %d%s"):format(line, is_closed and "foldopen" or "foldclose"))
      end
    end)
    local moved = shift_of(item, view.lnum, old, new)
    vim.fn.winrestview({ lnum = view.lnum + moved, col = view.col, topline = math.max(1, view.topline + moved) })
    if view.lnum == last and last > 1 and vim.bo.filetype ~= "sidecar" then
      vim.cmd("keepjumps normal! Gzb")
    end
  end
end

--- Returns what puts each of a buffer's windows back: its folds, and its cursor on the same item or at the end.
---@param buffer integer
---@param old sidecar.Structure
---@return fun(new: sidecar.Structure)
function M.bookmark(buffer, old)
  local bookmarks = {}
  for _, window in ipairs(vim.fn.win_findbuf(buffer)) do
    api.nvim_win_call(window, function()
      bookmarks[window] = bookmark_window(old)
    end)
  end
  return function(new)
    for window, restore in pairs(bookmarks) do
      api.nvim_win_call(window, function()
        restore(new)
      end)
    end
  end
end

return M
