--- The Neovim client of context-sidecar; see `:help sidecar-api`. It holds no history logic.
--- This module and `sidecar.json` are public. Those whose names start with `_` are not.
local async = require("sidecar._async")
local discovery = require("sidecar._discovery")
local sessions = require("sidecar._sessions")

local M = { json = require("sidecar.json") }

---@alias sidecar.Complete fun(params: sidecar.CompleteParams, reply: fun(err: string?, result: sidecar.CompleteResult?))

---@class sidecar.Open: sidecar.OpenParams
---@field complete? sidecar.Complete Offers your model for this session's summaries.

--- Optional. From then on the editor notices sessions in its folder. A new `cmd` counts from the program's next start.
---@param config? sidecar.Config
function M.setup(config)
  local settings = require("sidecar._config")
  settings.set(config or {})
  if settings.follow then
    discovery.listen()
  end
end

--- Creates or joins a session, follows it, and makes it the current one.
---@param params sidecar.Open
---@return sidecar.Session?, sidecar.Error?
---@overload fun(params: sidecar.Open, callback: fun(err: sidecar.Error?, session: sidecar.Session?)): function
function M.open(params, callback)
  return async.call(function(done)
    return sessions.open(params, done)
  end, callback)
end

--- Follows a session that another program drives, and makes it the current one.
---@param id string
---@return sidecar.Session?, sidecar.Error?
---@overload fun(id: string, callback: fun(err: sidecar.Error?, session: sidecar.Session?)): function
function M.follow(id, callback)
  return async.call(function(done)
    return sessions.follow(id, done)
  end, callback)
end

--- The session that commands and the status line are about, outside a session's own buffers.
---@return sidecar.Session?
function M.current()
  return sessions.current
end

--- Any request of the protocol, such as `session/list`.
---@param method string
---@param params? table
---@param callback? sidecar.Callback
---@return any, sidecar.Error?
function M.request(method, params, callback)
  params = params or {}
  return async.call(function(done)
    return sessions.connection_for(params.sessionId):request(method, params, done)
  end, callback)
end

--- Runs `body` so that its calls without a callback wait without blocking the editor.
---@param body function
function M.async(body, ...)
  async.run(body, ...)
end

--- The current session's usage as a 'statusline' expression, or "" if there is none.
---@return string
function M.statusline()
  return require("sidecar._statusline").render()
end

return M
