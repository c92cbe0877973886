--- The sessions that this editor follows, kept current from notifications, which become `User` events.
local Connection = require("sidecar._connection")
local Session = require("sidecar._session")
local async = require("sidecar._async")
local events = require("sidecar._events")
local text = require("sidecar._text")

local M = {}

local WARNING_WIDTH = 1000
local MAY_RENAME = { configure = true, edit = true, redact = true, rewind = true }

---@type table<string, sidecar.Session>
M.followed = {}

---@type sidecar.Session?
M.current = nil

--- Those that were closed here, and so are not followed again unasked.
---@type table<string, true>
M.left = {}

--- How many sessions are about to become the current one.
M.joining = 0

--- The session that commands and the status line are about: the current buffer's, or else the current one.
---@return string? id
function M.in_view()
  local searched = vim.bo.buftype == "quickfix" and vim.fn.getqflist({ context = true }).context
  return vim.b.sidecar_session or type(searched) == "table" and searched.sidecar or M.current and M.current.id
end

---@param session sidecar.Session?
function M.focus(session)
  if session ~= M.current then
    M.current = session
    events.emit("Session", { sessionId = session and session.id })
  end
end

---@param id string
function M.forget(id)
  M.followed[id], M.left[id] = nil, true
  if M.current and M.current.id == id then
    M.focus(nil)
  end
end

---@param notice sidecar.UsageNotice
local function on_usage(notice)
  local session = M.followed[notice.sessionId]
  if session then
    session.usage = notice
    events.emit("Usage", notice)
  end
end

---@type table<string, true>
local warned = {}

---@param message string
local function warn(message)
  warned[message] = true
  text.notify(text.line(message, WARNING_WIDTH), "WARN")
end

---@param notice sidecar.ChangedNotice|{ sessionId: string, revision: integer, kind: "reconnect", fromItem: 1 }
local function on_changed(notice)
  local session = M.followed[notice.sessionId]
  if notice.kind == "delete" then
    M.forget(notice.sessionId)
    if session then
      text.notify(("%s was deleted."):format(text.named(session)), "WARN")
    end
  elseif session and (MAY_RENAME[notice.kind] or notice.kind == "append" and not session.firstPrompt) then
    M.read_status(session)
  end
  events.emit("Changed", notice)
end

--- Notifications tell only of changes, so whoever joins or comes back has to ask.
---@param session sidecar.Session
---@param done? function
function M.read_status(session, done)
  session:status(function(_, status)
    if status then
      session.title, session.dialect, session.model = status.title, status.dialect, status.model
      session.firstPrompt, session._is_fork = status.firstPrompt, status.forkedFrom ~= nil
      on_usage(vim.tbl_extend("error", status.usage, {
        sessionId = session.id,
        revision = status.revision,
        compacting = status.compacting and status.compacting.status,
      }))
    end
    if done then
      done()
    end
  end)
end

---@param session sidecar.Session
local function rejoin(session)
  session:request(session._is_open and "session/open" or "session/watch", {}, function(err, opened)
    if opened then
      M.read_status(session)
      on_changed({ sessionId = session.id, revision = opened.revision, kind = "reconnect", fromItem = 1 })
    elseif err and err.data then
      M.forget(session.id)
      warn(err.message)
    end
  end)
  if session._holds_turn then
    -- If another window has taken the lease meanwhile, the next request that needs it says so.
    session:begin_turn({}, function() end)
  end
end

---@param name string
---@param complete? function
---@return sidecar.Connection
local function connect(name, complete)
  local connection
  local function sessions()
    return vim.tbl_filter(function(session)
      return session._connection == connection
    end, M.followed)
  end
  connection = Connection.new({
    name = name,
    complete = complete,
    always_listens = not complete,
    handlers = {
      ["session/usage"] = on_usage,
      ["session/changed"] = on_changed,
      ["session/listed"] = function(notice)
        events.emit("Listed", notice)
      end,
      ["session/compaction"] = function(record)
        events.emit("Compaction", record)
      end,
      ["window/showMessage"] = function(params)
        warn(params.message)
      end,
    },
    has_sessions = function()
      return #sessions() > 0
    end,
    on_state = function(state)
      if state == "connected" then
        vim.iter(sessions()):each(rejoin)
      end
      if state == "connected" and not complete then
        connection:request("session/watchList", {}, function() end) -- An older daemon's list is just not live.
      end
      events.emit("Connection", { state = state })
    end,
  })
  return connection
end

M.connection = connect("sidecar")

-- A model is offered for a whole connection. Sessions that have one get a second connection, so that the daemon never
-- asks this editor to summarize a session that it merely watches.
local offering = connect("sidecar-model", function(params, reply)
  M.followed[params.sessionId]._complete(params, reply)
end)

---@param id? string
---@return sidecar.Connection
function M.connection_for(id)
  return M.followed[id] and M.followed[id]._connection or M.connection
end

--- Keeps a session's notifications, and calls back once there is something to show of it.
---@param session sidecar.Session
---@param done sidecar.Callback
local function adopt(session, done)
  M.followed[session.id] = session
  M.read_status(session, function()
    require("sidecar._statusline").install()
    done(nil, session)
  end)
end

--- Wraps `done`, so that the session that it gets is the current one.
---@param done sidecar.Callback
---@return sidecar.Callback
local function focusing(done)
  M.joining = M.joining + 1
  return function(err, session)
    M.joining = M.joining - 1
    if session then
      M.focus(M.followed[session.id])
    end
    done(err, session)
  end
end

--- As an onlooker, so that the session goes on with its agent's keys and settings, not with this editor's.
---@param id string
---@param done sidecar.Callback
---@return function cancel
local function watch(id, done)
  local connection = M.connection_for(id)
  return connection:request("session/watch", { sessionId = id }, function(err)
    if err then
      return done(err)
    end
    adopt(M.followed[id] or Session.new(id, connection), done)
  end)
end

--- In a task: a session that is kept current, without making it the current one. It raises the daemon's error.
---@param id string
---@return sidecar.Session
function M.watched(id)
  return M.followed[id] or assert(async.call(function(done)
    return watch(id, done)
  end))
end

---@param id string
---@param done sidecar.Callback
---@return function cancel
function M.follow(id, done)
  return watch(id, focusing(done))
end

---@param params sidecar.Open
---@param done sidecar.Callback
---@return function cancel
function M.open(params, done)
  local connection = params.complete and offering or M.connection_for(params.sessionId)
  local sent = vim.tbl_extend("force", params, {})
  sent.complete = nil
  done = focusing(done)
  return connection:request("session/open", sent, function(err, opened)
    if err then
      return done(err)
    end
    local session = M.followed[opened.sessionId] or Session.new(opened.sessionId, connection)
    if session._connection ~= connection then
      session:request("session/close", {}, function() end)
    end
    session._connection, session._complete = connection, params.complete or session._complete
    session.dialect, session.model, session._is_open = opened.dialect, opened.model, true
    -- The window that made the daemon read the session has had these as messages already.
    for _, warning in ipairs(opened.warnings or {}) do
      if not warned[warning] then
        warn(warning)
      end
    end
    adopt(session, done)
  end)
end

return M
