--- Read-only buffers that follow their session. Nothing in them is obeyed, and nothing of them reaches the disk.
local async = require("sidecar._async")
local markdown = require("sidecar._markdown")
local sources = require("sidecar._sources")
local windows = require("sidecar._windows")

local api = vim.api

local M = {}

local NAMESPACE = api.nvim_create_namespace("sidecar")
local FILETYPES = { md = "markdown", yaml = "yaml" }

---@class (private) sidecar.Document
---@field structure sidecar.Structure
---@field memo sidecar.Memo
---@field loading? boolean
---@field stale? boolean Changed again while it was loading.
---@field on_load? function

---@type table<integer, sidecar.Document>
local documents = {}

--- The one in the current window.
---@return sidecar.Document?
function M.current()
  return documents[api.nvim_get_current_buf()]
end

--- What the line under the cursor is about.
---@return sidecar.Target
function M.target()
  local document = M.current()
  return document and document.structure.targets[vim.fn.line(".")] or {}
end

--- For 'foldexpr'.
---@return string
function M.fold()
  local document = M.current()
  return document and document.structure.folds[vim.v.lnum] or "0"
end

---@param buffer integer
---@param content string|sidecar.Page
local function fill(buffer, content)
  local document, options = documents[buffer], vim.bo[buffer]
  local page = type(content) == "table" and content
    or { lines = vim.split((tostring(content):gsub("\n$", "")), "\r?\n") }
  local restore = windows.bookmark(buffer, document.structure)
  document.structure = markdown.structure(options.filetype == "markdown" and page.lines or {})
  document.structure.targets = page.targets or document.structure.targets
  options.modifiable = true
  api.nvim_buf_set_lines(buffer, 0, -1, true, page.lines)
  options.modifiable, options.modified = false, false
  api.nvim_buf_clear_namespace(buffer, NAMESPACE, 0, -1)
  for _, mark in ipairs(page.marks or {}) do
    api.nvim_buf_set_extmark(buffer, NAMESPACE, mark.line - 1, mark.from, { end_col = mark.to, hl_group = mark.group })
  end
  restore(document.structure)
end

--- A burst of changes costs one more read, not one each.
---@param buffer integer
function M.load(buffer)
  local document = documents[buffer]
  if document.loading then
    document.stale = true
    return
  end
  async.run(function()
    repeat
      document.loading, document.stale = true, false
      local ok, content = pcall(sources.read, api.nvim_buf_get_name(buffer), document.memo)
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

---@param buffer integer
---@param place function Runs in the buffer's window, once the text is there.
local function on_load(buffer, place)
  documents[buffer].on_load = function()
    local window = api.nvim_get_current_buf() == buffer and 0 or vim.fn.win_findbuf(buffer)[1]
    return window and api.nvim_win_call(window, place)
  end
end

--- Makes a `sidecar://` buffer a document, and starts to read it.
---@param buffer integer
function M.attach(buffer)
  local uri, options = api.nvim_buf_get_name(buffer), vim.bo[buffer]
  local id, path = sources.parse(uri)
  options.modeline, options.swapfile, options.undofile, options.undolevels = false, false, false, -1
  options.buftype, options.modifiable = "nofile", false
  options.filetype = FILETYPES[uri:match("%.(%a+)$")] or "sidecar"
  vim.b[buffer].sidecar_session = id
  documents[buffer] = { structure = markdown.structure({}), memo = { unfolded = {}, past = {} } }
  windows.set_options(options.filetype)
  require("sidecar._keymaps").set(buffer)
  if path and path:find("^item/") then
    -- The quickfix list opens a new window rather than reuse one whose buffer has a 'buftype'.
    options.buftype, options.bufhidden = "", "unload"
    on_load(buffer, function()
      require("sidecar._search").go_to_hit(documents[buffer].structure)
    end)
  end
  M.load(buffer)
end

--- Shows a document in the window that has it, in place of another document, or in a new split.
---@param uri string
---@param mods? table The command's modifiers, such as `vertical`.
---@param place? function Moves the cursor, once the text is there.
function M.show(uri, mods, place)
  local buffer = vim.fn.bufadd(uri)
  local is_blank = api.nvim_buf_get_name(0) == "" and vim.bo.buftype == "" and not vim.bo.modified
  if not windows.wants_split(mods) and vim.fn.bufwinid(buffer) ~= -1 then
    api.nvim_set_current_win(vim.fn.bufwinid(buffer))
  elseif windows.wants_split(mods) or not (is_blank or M.current()) then
    vim.cmd.split({ mods = mods })
  end
  local was_loaded = documents[buffer] ~= nil
  vim.cmd.buffer(buffer)
  if place then
    on_load(buffer, place)
  end
  if was_loaded then
    M.load(buffer)
  end
end

--- Puts a session in view in place of another, so that it takes the next command.
---@param id string
---@param window integer Where the user asked for it. If they have moved on since, nothing changes.
function M.turn_to(id, window)
  local in_view = require("sidecar._sessions").in_view
  if window ~= api.nvim_get_current_win() then
    return
  end
  if vim.bo.buftype == "quickfix" and in_view() ~= id then
    vim.cmd("silent! cclose")
  end
  local shown, path = sources.parse(api.nvim_buf_get_name(0))
  if shown and shown ~= id then
    M.show(sources.uri(id, path and not path:find("%d") and path or "transcript.md"))
  end
end

local group = api.nvim_create_augroup("sidecar.documents", {})

-- The quickfix list may lead to an item that is open already.
api.nvim_create_autocmd("BufEnter", {
  group = group,
  pattern = "sidecar://*/item/*",
  callback = vim.schedule_wrap(function()
    local document = M.current()
    if document and not document.loading then
      require("sidecar._search").go_to_hit(document.structure, "unless visited")
    end
  end),
})

api.nvim_create_autocmd("BufUnload", {
  group = group,
  pattern = "sidecar://*",
  callback = function(event)
    documents[event.buf] = nil
  end,
})

---@param pattern string|string[]
---@param is_stale fun(uri: string, data: table, memo: sidecar.Memo): boolean
local function refresh_on(pattern, is_stale)
  local function refresh(event)
    for _, buffer in ipairs(vim.tbl_keys(documents)) do
      if is_stale(api.nvim_buf_get_name(buffer), event.data, documents[buffer].memo) then
        if #vim.fn.win_findbuf(buffer) > 0 then
          M.load(buffer)
        else
          api.nvim_buf_delete(buffer, { unload = true }) -- It is read again when it is next shown.
        end
      end
    end
  end
  api.nvim_create_autocmd("User", { group = group, pattern = pattern, nested = true, callback = refresh })
end

refresh_on("SidecarChanged", sources.is_stale)
refresh_on("SidecarListed", function(uri, notice, memo)
  local is_watched = require("sidecar._sessions").followed[notice.sessionId]
  return uri == sources.SESSIONS or not is_watched and sources.is_stale(uri, notice, memo)
end)
refresh_on("SidecarSession", function(uri)
  return uri == sources.SESSIONS
end)
refresh_on("SidecarConnection", function(uri, connection)
  return uri == sources.SESSIONS and connection.state == "connected"
end)
refresh_on("SidecarUsage", function(uri, notice)
  return uri == sources.uri(notice.sessionId, "context") or uri == sources.uri(notice.sessionId, "status")
end)

return M
