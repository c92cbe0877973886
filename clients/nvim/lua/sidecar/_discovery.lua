--- Notices sessions that other programs start, and follows the one that the user would want.
local config = require("sidecar._config")
local sessions = require("sidecar._sessions")
local text = require("sidecar._text")

local M = {}

--- Recognises the session that a command has started. That one is followed even if another is.
---@type (fun(row: sidecar.SessionRow): boolean)?
local is_expected

--- Since when a session's activity is news to this editor.
local listening_since = math.huge

---@return number
local function now()
  local seconds, microseconds = vim.uv.gettimeofday()
  return seconds + microseconds / 1e6
end

--- Whether its workspace is the current directory or lies in it.
---@param row sidecar.SessionRow
---@return boolean
function M.is_here(row)
  return row.workspace ~= nil and vim.fs.relpath(vim.fn.getcwd(), row.workspace) ~= nil
end

--- Hears of new sessions from now on, without starting a daemon.
function M.listen()
  listening_since = math.min(listening_since, now())
  sessions.connection:await()
end

---@param recognise fun(row: sidecar.SessionRow): boolean
function M.expect(recognise)
  local busy = sessions.current and sessions.current.id
  is_expected = function(row)
    return row.sessionId ~= busy and recognise(row)
  end
end

--- Stops waiting, since the command has ended or the user has chosen a session.
function M.forget()
  is_expected = nil
end

---@param row sidecar.SessionRow Of a session that has become active.
local function consider(row)
  local is_wanted = is_expected and is_expected(row) or config.follow and not sessions.current and M.is_here(row)
  local is_ours = sessions.joining > 0 or (sessions.followed[row.sessionId] or {})._is_open
  if is_wanted and not (is_ours or row.parentId or sessions.left[row.sessionId]) then
    is_expected = nil
    sessions.follow(row.sessionId, function(_, session)
      if session then
        text.notify(("Following %s. :Sidecar context shows its window."):format(text.named(session)))
      end
    end)
  end
end

--- A session may have started along with the daemon, before this editor joined.
local function catch_up()
  local since = listening_since
  sessions.connection:request("session/list", {}, function(_, list)
    for _, row in ipairs(list and list.sessions or {}) do
      if row.updatedAt >= since then
        consider(row)
      end
    end
  end)
end

local group = vim.api.nvim_create_augroup("sidecar.discovery", {})

vim.api.nvim_create_autocmd("User", {
  group = group,
  pattern = "SidecarListed",
  callback = function(event)
    if event.data.row and (event.data.kind == "create" or event.data.kind == "append") then
      consider(event.data.row)
    end
  end,
})

vim.api.nvim_create_autocmd("User", {
  group = group,
  pattern = "SidecarConnection",
  callback = function()
    local state = sessions.connection.state
    if state == "connected" and listening_since < math.huge then
      catch_up()
      listening_since = math.huge
    elseif state == "idle" or state == "stopped" then
      listening_since = math.min(listening_since, now())
    end
  end,
})

return M
