--- A handle on one session. Each method is one request, with `sessionId` filled in.
local async = require("sidecar._async")
local events = require("sidecar._events")
local text = require("sidecar._text")

--- With a callback, a method returns a function that cancels it. Without, it returns its result or `nil, err`.
---@class sidecar.Session: sidecar.SessionMethods
---@field id string
---@field dialect sidecar.DialectName
---@field model sidecar.Model
---@field title? string
---@field firstPrompt? string
---@field usage? sidecar.UsageNotice The latest.
---@field _connection sidecar.Connection
---@field _complete? sidecar.Complete
---@field _is_open? boolean Opened, and not only followed.
---@field _is_fork? boolean
---@field _holds_turn? boolean
local Session = {}
Session.__index = Session

---@param id string
---@param connection sidecar.Connection
---@return sidecar.Session
function Session.new(id, connection)
  return setmetatable({ id = id, _connection = connection }, Session)
end

--- Any request about this session. It never prompts.
---@param method string
---@param params? table
---@param callback? sidecar.Callback
---@return any, sidecar.Error?
function Session:request(method, params, callback)
  params = vim.tbl_extend("force", params or {}, { sessionId = self.id })
  return async.call(function(done)
    return self._connection:request(method, params, function(err, result)
      if method == "turn/begin" or method == "turn/end" then
        self._holds_turn = method == "turn/begin" and not err
      end
      done(err, result)
    end)
  end, callback)
end

--- Sends a request that may end in `needsUserDecision`, and carries out what the user decides.
---@param session sidecar.Session
---@param method string
---@param params table
---@param done sidecar.Callback
---@return function cancel
local function with_decision(session, method, params, done)
  local cancel, is_cancelled
  local function send(name, arguments)
    cancel = session:request(name, arguments, function(err, result)
      if not err and name ~= method and not is_cancelled then
        return send(method, params)
      elseif is_cancelled and name ~= method then
        return done(async.error({ reason = "cancelled", message = "Cancelled." }))
      elseif not err or err.reason ~= "needsUserDecision" then
        return done(err, result)
      end
      vim.ui.select(err.data.choices, {
        prompt = text.named(session) .. ": " .. text.line(err.message, 300),
        kind = "sidecar",
        format_item = function(choice)
          return choice.label
        end,
      }, function(choice)
        if not choice or is_cancelled then
          return done(err)
        end
        send("context/compact", { instructions = params.instructions, onFailure = choice.onFailure })
      end)
    end)
  end
  send(method, params)
  return function()
    is_cancelled = true
    cancel()
  end
end

---@param session sidecar.Session
---@param method string
---@param params table
---@param done sidecar.Callback
---@return function cancel
local function redact(session, method, params, done)
  return session:request(method, params, function(err, result)
    if result then
      -- The daemon's notification does not repeat the secret, and a host with a copy of the messages needs it.
      events.emit("Redacted", { sessionId = session.id, text = params.text })
    end
    done(err, result)
  end)
end

for name, method in pairs(require("sidecar._protocol")) do
  Session[name] = function(self, params, callback)
    if type(params) == "function" then
      params, callback = nil, params
    end
    local send = name == "redact" and redact or Session.request
    -- While a call blocks, Neovim reads no keys, so nobody could answer a picker.
    if (name == "prepare" or name == "compact") and (callback or async.in_task()) then
      send = with_decision
    elseif name == "close" then
      require("sidecar._sessions").forget(self.id)
    end
    return async.call(function(done)
      return send(self, method, params or {}, done)
    end, callback)
  end
end

return Session
