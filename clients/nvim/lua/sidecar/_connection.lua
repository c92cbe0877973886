--- A connection that outlives the daemon. Requests keep their order, and each gets exactly one answer.
local async = require("sidecar._async")
local config = require("sidecar._config")
local json = require("sidecar.json")
local rpc = require("sidecar._rpc")
local text = require("sidecar._text")

-- The pause before each new start. One start more than these, all failing, and the connection gives up.
local PAUSES_MS = { 50, 200, 1000, 3000 }
-- A daemon that lived this long was no failed start.
local HEALTHY_MS = 10000
-- So that a request that kills the daemon does not go on killing it.
local MOST_SENDS = 3
local METHOD_NOT_FOUND = -32601

-- Sending one of these twice does no more than sending it once.
local REPEATABLE = {
  ["compaction/handover"] = true,
  ["compaction/list"] = true,
  ["context/overview"] = true,
  ["context/prepare"] = true,
  ["context/preview"] = true,
  ["recall/call"] = true,
  ["recall/tools"] = true,
  ["segment/list"] = true,
  ["segment/read"] = true,
  ["session/append"] = true, -- It always has an idempotency key.
  ["session/close"] = true,
  ["session/explain"] = true,
  ["session/list"] = true,
  ["session/pin"] = true,
  ["session/rename"] = true,
  ["session/status"] = true,
  ["session/timeline"] = true,
  ["session/watch"] = true,
  ["transcript/read"] = true,
  ["transcript/search"] = true,
  ["turn/begin"] = true,
  ["turn/end"] = true,
  ["workspace/textDocumentContent"] = true,
}

---@class (private) sidecar.Pending
---@field method string
---@field params sidecar.json.Raw
---@field callback sidecar.Callback
---@field sends_left integer
---@field id? integer Set while the daemon has it.

---@class (private) sidecar.Connection.Owner
---@field name string
---@field handlers table<string, fun(params: any)> By notification.
---@field complete? fun(params: sidecar.CompleteParams, reply: function) Offers a model.
---@field always_listens boolean It waits for the next daemon even without a session.
---@field has_sessions fun(): boolean
---@field on_state fun(state: sidecar.State) On "connected", its requests go ahead of those that waited.

---@alias sidecar.State "idle"|"connecting"|"connected"|"reconnecting"|"stopped"|"unavailable"

---@class (private) sidecar.Connection
---@field state sidecar.State
---@field private owner sidecar.Connection.Owner
---@field private client? vim.lsp.Client
---@field private waiter? vim.lsp.rpc.PublicClient The program that waits for something else to start a daemon.
---@field private pending sidecar.Pending[] Oldest first.
---@field private failures integer
local Connection = {}
Connection.__index = Connection

---@param owner sidecar.Connection.Owner
---@return sidecar.Connection
function Connection.new(owner)
  return setmetatable({ owner = owner, state = "idle", pending = {}, failures = 0 }, Connection)
end

---@param method string
---@param params table
---@param callback sidecar.Callback
---@return function cancel
function Connection:request(method, params, callback)
  if method == "session/append" then
    params = vim.tbl_extend("keep", params, { idempotencyKey = text.unique() })
  end
  local is_repeatable = REPEATABLE[method] or (method == "session/open" and params.sessionId)
  ---@type sidecar.Pending
  local request = {
    method = method,
    params = json.freeze(next(params) and params or vim.empty_dict()),
    callback = callback,
    sends_left = is_repeatable and MOST_SENDS or 1,
  }
  table.insert(self.pending, request)
  if self.state == "connected" then
    self:send(request)
  elseif self.state ~= "connecting" and self.state ~= "reconnecting" then
    self:stop_waiting()
    self.failures = 0
    self:enter("connecting")
    self:start()
  end
  return function()
    if request.id and self.client then
      request.sends_left = 0
      self.client.rpc.notify("$/cancelRequest", { id = request.id })
    else
      self:fail(request, "cancelled", "Cancelled.")
    end
  end
end

--- Connects as soon as a daemon runs, and starts none.
function Connection:await()
  local command = config.command({ "connect", "--wait" })
  self:stop_waiting()
  if command and (self.state == "idle" or self.state == "stopped") then
    self:start(command)
  end
end

---@private
function Connection:stop_waiting()
  local waiter = self.waiter
  self.waiter = nil
  return waiter and waiter.terminate()
end

---@private
---@param state sidecar.State
function Connection:enter(state)
  self.state = state
  self.owner.on_state(state)
end

--- True only the first time, so that nobody is answered twice.
---@private
---@param request sidecar.Pending
---@return boolean
function Connection:take(request)
  for index, each in ipairs(self.pending) do
    if each == request then
      table.remove(self.pending, index)
      request.id = nil
      return true
    end
  end
  return false
end

---@private
---@param request sidecar.Pending
function Connection:fail(request, reason, message)
  if self:take(request) then
    vim.schedule_wrap(request.callback)(async.error({ reason = reason, message = message }))
  end
end

---@private
---@param request sidecar.Pending
function Connection:send(request)
  local sent, id = self.client:request(request.method, request.params, function(err, result)
    if self:take(request) then
      local data = err and err.data --[[@as sidecar.ErrorData?]]
      local failure = err and { reason = data and data.reason, message = err.message, code = err.code, data = data }
      if failure and failure.code == METHOD_NOT_FOUND then
        failure.message = ("%s It lacks %s."):format(text.OLD_DAEMON, request.method)
      end
      request.callback(failure and async.error(failure), result)
    end
  end)
  if sent then
    request.id, request.sends_left = id, request.sends_left - 1
  end
end

---@private
---@param waiting_command? string[] In place of `cmd`.
function Connection:start(waiting_command)
  local command, problem = config.command()
  if not command then
    return self:give_up("notInstalled", problem --[[@as string]])
  end
  local handlers, connected_at = {}, math.huge
  for method, handler in pairs(self.owner.handlers) do
    handlers[method] = function(_, params)
      handler(params)
    end
  end
  local transport
  local function exited(code, stderr, last_method)
    if waiting_command and connected_at == math.huge then
      self.waiter = self.waiter ~= transport and self.waiter or nil
      return -- A request has taken over, or the program is too old to wait.
    end
    self.failures = vim.uv.now() - connected_at > HEALTHY_MS and 1 or self.failures + 1
    -- A daemon that was told to stop says so last. One that crashed says nothing.
    self:recover(code, stderr, last_method == "window/showMessage")
  end
  local id = vim.lsp.start({
    name = self.owner.name,
    cmd = function(dispatchers)
      local hooks = { complete = self.owner.complete, exited = exited }
      transport = rpc.start(waiting_command or command, dispatchers, hooks)
      self.waiter = waiting_command and transport
      return transport
    end,
    capabilities = { experimental = { sidecar = { complete = self.owner.complete ~= nil } } },
    handlers = handlers,
    on_init = function(client)
      if not transport.is_closing() or not waiting_command then
        connected_at, self.waiter = vim.uv.now(), nil
        self:resume(client)
      end
    end,
  }, {
    attach = false,
    silent = true,
    reuse_client = function()
      return false
    end,
  })
  if not id and not waiting_command then
    self:give_up("notInstalled", ("`%s` could not be started. %s"):format(config.cmd[1], config.INSTALL))
  end
end

---@private
---@param client vim.lsp.Client
function Connection:resume(client)
  local waited = vim.list_slice(self.pending)
  self.client = client
  self:enter("connected")
  for _, request in ipairs(waited) do
    self:send(request)
  end
end

---@private
---@param code integer
---@param stderr string
---@param was_stopped boolean
function Connection:recover(code, stderr, was_stopped)
  self.client = nil
  if vim.v.exiting ~= vim.NIL then
    return
  end
  for _, request in ipairs(vim.list_slice(self.pending)) do
    request.id = nil
    if request.sends_left == 0 then
      local message = "The daemon went away during %s, which may or may not have taken effect."
      self:fail(request, "connectionLost", message:format(request.method))
    end
  end
  local pause = PAUSES_MS[self.failures]
  local has_sessions = self.owner.has_sessions()
  if #self.pending == 0 and (was_stopped or not has_sessions) then
    self:enter(has_sessions and "stopped" or "idle")
    if has_sessions or self.owner.always_listens then
      self:await()
    end
  elseif pause then
    self:enter("reconnecting")
    vim.defer_fn(function()
      self:start()
    end, pause)
  else
    local command = table.concat(config.cmd, " ")
    self:give_up("unavailable", ("`%s` keeps ending, with status %d. %s"):format(command, code, stderr))
  end
end

--- Until the next request, which starts afresh.
---@private
---@param reason "notInstalled"|"unavailable"
---@param problem string
function Connection:give_up(reason, problem)
  if #self.pending == 0 then
    text.notify(problem, "ERROR")
  end
  for _, request in ipairs(vim.list_slice(self.pending)) do
    self:fail(request, reason, problem)
  end
  self:enter("unavailable")
end

return Connection
