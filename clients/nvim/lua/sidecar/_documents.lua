--- Read-only buffers that follow their session. Nothing in them is obeyed, and nothing of them reaches the disk.
local async = require("sidecar._async")
local sources = require("sidecar._sources")

local api = vim.api

local M = {}

local HEADING = [[\C^## Item \d\+ · ]]

---@class (private) sidecar.Document
---@field loading? boolean
---@field stale? boolean Changed again while it was loading.
---@field on_load? function

---@type table<integer, sidecar.Document>
local documents = {}

--- The item under the cursor, and the line of its heading.
---@return integer? id, integer line
function M.item_at_cursor()
  local line = documents[api.nvim_get_current_buf()] and vim.fn.search(HEADING, "bcnW") or 0
  return tonumber(vim.fn.getline(line):match("^## Item (%d+)")), line
end

---@param id integer
---@return integer line 0 if the current buffer lacks the item.
local function heading_of(id)
  return vim.fn.search(([[\C^## Item %d · ]]):format(id), "cnw")
end

--- Returns what puts the current window back: at the end if it was there, or else on the same item.
---@return function
local function bookmark()
  local view, was_at_end = vim.fn.winsaveview(), vim.fn.line(".") == vim.fn.line("$") and vim.fn.line(".") > 1
  local id, line = M.item_at_cursor()
  return function()
    local moved = id and heading_of(id) > 0 and heading_of(id) - line or 0
    vim.fn.winrestview({ lnum = view.lnum + moved, col = view.col, topline = math.max(1, view.topline + moved) })
    if was_at_end then
      vim.cmd("keepjumps normal! Gzb")
    end
  end
end

---@param buffer integer
---@param content string
local function fill(buffer, content)
  local bookmarks = {}
  for _, window in ipairs(vim.fn.win_findbuf(buffer)) do
    api.nvim_win_call(window, function()
      bookmarks[window] = bookmark()
    end)
  end
  local options = vim.bo[buffer]
  options.modifiable = true
  api.nvim_buf_set_lines(buffer, 0, -1, true, vim.split((content:gsub("\n$", "")), "\r?\n"))
  options.modifiable, options.modified = false, false
  for window, restore in pairs(bookmarks) do
    api.nvim_win_call(window, restore)
  end
end

--- A burst of changes costs one more read, not one each.
---@param buffer integer
local function load(buffer)
  local document = documents[buffer]
  if document.loading then
    document.stale = true
    return
  end
  async.run(function()
    repeat
      document.loading, document.stale = true, false
      local ok, content = pcall(sources.read, api.nvim_buf_get_name(buffer))
      document.loading = false
      if documents[buffer] ~= document then
        return
      end
      fill(buffer, ok and content or "This document cannot be shown. " .. tostring(content))
    until not document.stale
    local on_load = document.on_load
    document.on_load = nil
    return on_load and on_load()
  end)
end

--- Makes a `sidecar://` buffer a document, and starts to read it.
---@param buffer integer
function M.attach(buffer)
  local options = vim.bo[buffer]
  options.modeline, options.swapfile, options.undofile, options.undolevels = false, false, false, -1
  options.buftype, options.modifiable = "nofile", false
  options.filetype = api.nvim_buf_get_name(buffer):match("%.yaml$") and "yaml" or "markdown"
  vim.cmd("setlocal linebreak breakindent") -- A paragraph of a message is one long line.
  documents[buffer] = {}
  load(buffer)
end

--- Shows a document in the window that has it, in place of another document, or in a new split.
---@param uri string
---@param mods? table The command's modifiers, such as `vertical`.
---@param place? function Moves the cursor, once the text is there.
function M.show(uri, mods, place)
  local buffer = vim.fn.bufadd(uri)
  local wants_split = mods and (mods.vertical or mods.horizontal or mods.tab > 0 or mods.split ~= "")
  local is_blank = api.nvim_buf_get_name(0) == "" and vim.bo.buftype == "" and not vim.bo.modified
  if not wants_split and vim.fn.bufwinid(buffer) ~= -1 then
    api.nvim_set_current_win(vim.fn.bufwinid(buffer))
  elseif wants_split or not (is_blank or documents[api.nvim_get_current_buf()]) then
    vim.cmd.split({ mods = mods })
  end
  local window, was_loaded = api.nvim_get_current_win(), documents[buffer] ~= nil
  vim.cmd.buffer(buffer)
  documents[buffer].on_load = function()
    if place and api.nvim_win_is_valid(window) and api.nvim_win_get_buf(window) == buffer then
      api.nvim_win_call(window, place)
    end
  end
  if was_loaded then
    load(buffer)
  end
end

--- Moves to the query inside an item, or failing that to the first of its words that is there, or to the item's heading.
---@param id integer
---@param query string
function M.go_to_hit(id, query)
  vim.fn.cursor(math.max(1, heading_of(id)), 1)
  local following = vim.fn.search(HEADING, "nW")
  vim.cmd("normal! zt$")
  local words = vim.split(vim.fn.escape(query, "\\"), "%s+", { trimempty = true })
  for _, pattern in ipairs({ table.concat(words, [[\_s\+]]), unpack(words) }) do
    if vim.fn.search([[\c\V]] .. pattern, "W", following) > 0 then
      return
    end
  end
  vim.cmd("normal! 0")
end

local group = api.nvim_create_augroup("sidecar.documents", {})

api.nvim_create_autocmd("BufUnload", {
  group = group,
  pattern = "sidecar://*",
  callback = function(event)
    documents[event.buf] = nil
  end,
})

api.nvim_create_autocmd("User", {
  group = group,
  pattern = "SidecarChanged",
  nested = true,
  callback = function(event)
    for _, buffer in ipairs(vim.tbl_keys(documents)) do
      if sources.is_stale(api.nvim_buf_get_name(buffer), event.data) then
        if #vim.fn.win_findbuf(buffer) > 0 then
          load(buffer)
        else
          api.nvim_buf_delete(buffer, { unload = true }) -- It is read again when it is next shown.
        end
      end
    end
  end,
})

return M
