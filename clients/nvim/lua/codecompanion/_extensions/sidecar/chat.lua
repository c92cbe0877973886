--- One chat's requests, on their way from codecompanion's adapter to curl. At that point a request is in the provider's
--- own format, so the sidecar can manage it while the chat buffer keeps the whole conversation.
local Client = require("codecompanion.http")
local Curl = require("plenary.curl")
local dialects = require("codecompanion._extensions.sidecar.dialects")
local json = require("sidecar.json")
local sidecar = require("sidecar")
local text = require("sidecar._text")

local MOST_RETRIES = 3
local USUAL_REPLY_TOKENS = 4096

---@class (private) sidecar.codecompanion.Chat
---@field session? sidecar.Session
---@field is_managed? boolean Whether the last request was.
---@field private options sidecar.codecompanion.Options
---@field private adapter table Of the last request.
---@field private dialect sidecar.codecompanion.Dialect
---@field private warned? string
local Chat = {}
Chat.__index = Chat

---@param options sidecar.codecompanion.Options
---@return sidecar.codecompanion.Chat
function Chat.new(options)
  return setmetatable({ options = options }, Chat)
end

--- Answers `model/complete` through the chat's own adapter.
---@private
---@type fun(self: sidecar.codecompanion.Chat, params: sidecar.CompleteParams, reply: function)
function Chat:complete(params, reply)
  local adapter, dialect = vim.deepcopy(self.adapter), self.dialect
  adapter.opts.stream, params.settings.stream, params.settings.stream_options = false, nil, nil
  local function encode()
    return dialects.join(dialect, params)
  end
  Client.new({ adapter = adapter, opts = { encode = encode } }):send({ messages = {} }, {
    silent = true,
    on_done = function(response)
      local ok, answer = pcall(function()
        return dialect.answer(json.decode(response.body))
      end)
      reply(not ok and "The model's answer cannot be read." or nil, ok and answer or nil)
    end,
    on_error = function(err)
      reply(tostring(err.message))
    end,
  })
end

--- The chat's session, made anew if the dialect has changed. Otherwise, why the chat cannot have one.
---@private
---@param url string
---@param body table
---@param title? string
---@return sidecar.Session?, string|sidecar.Error?
function Chat:open(url, body, title)
  local dialect = dialects.of(url)
  if not dialect then
    return nil, ("The sidecar does not speak the API of %s."):format(self.adapter.name)
  end
  local window = self.options.context_window or require("codecompanion.adapters.shared").context_window(self.adapter)
  if not window then
    return nil, "The model's window is unknown; set the extension's `context_window`."
  end
  if dialect ~= self.dialect then
    self:close()
  end
  self.dialect = dialect
  local reserve = body.max_tokens or body.max_completion_tokens or body.max_output_tokens
  return sidecar.open({
    sessionId = self.session and self.session.id,
    dialect = dialect.name,
    model = {
      name = body.model or self.adapter.name,
      contextWindow = window,
      maxOutputTokens = reserve or math.min(USUAL_REPLY_TOKENS, math.floor(window / 4)),
    },
    options = self.options.options,
    title = text.line(title or "codecompanion", 100),
    workspace = vim.fn.getcwd(),
    complete = function(params, reply)
      self:complete(params, reply)
    end,
  })
end

--- Raises the sidecar's refusal.
---@private
---@param parts sidecar.PrepareParams
---@return string body, integer revision
function Chat:prepare(parts)
  local prepared, err = self.session:prepare(parts)
  if err and err.reason == "revisionConflict" then
    text.notify("The session was changed elsewhere. It now follows the chat buffer again.", "WARN")
    prepared, err = self.session:prepare(vim.tbl_extend("force", parts, { expectedRevision = err.data.revision }))
  end
  assert(prepared, err)
  local sent =
    { messages = prepared.messages, system = prepared.system, tools = parts.tools, settings = parts.settings }
  return dialects.join(self.dialect, sent), prepared.revision
end

---@param path string
---@param content string
local function write(path, content)
  local file = assert(io.open(path, "wb"))
  file:write(content)
  file:close()
end

--- In a task: prepare, send and report, and again for as long as the sidecar expects that to help.
---@private
---@param request table plenary.curl's options, whose `body` names a file.
---@param title? string
---@param send fun(): table The response.
---@return table response
function Chat:exchange(request, title, send)
  local body = json.decode(table.concat(vim.fn.readfile(request.body)))
  local session, problem = self:open(request.url, body, title)
  self.is_managed = session ~= nil
  if not session then
    if self.warned ~= tostring(problem) then
      self.warned = tostring(problem)
      text.notify(self.warned .. " The chat goes on unmanaged.", "WARN")
    end
    return send()
  end
  self.session = session
  if self.adapter.opts.tools then
    body.tools = vim.list_extend(body.tools or {}, assert(session:tools()).tools)
  end
  local parts, response = dialects.split(self.dialect, body), nil
  for _ = 0, MOST_RETRIES do
    local prepared, revision = self:prepare(parts)
    write(request.body, prepared)
    response = send()
    local failure = response.status >= 400 and { status = response.status, body = response.body } or nil
    local usage = not failure and dialects.usage(response.body) or nil
    local verdict = (failure or usage) and session:report({ error = failure, usage = usage, revision = revision })
    if not (failure and verdict and verdict.retry) then
      break
    end
  end
  return response
end

--- Stands in for `plenary.curl.post`, and returns what stands in for its job.
---@param adapter table
---@param request table
---@param title? string
---@return table
function Chat:post(adapter, request, title)
  local async, job, is_stopped = require("sidecar._async"), nil, false
  local function send()
    if is_stopped then
      async.stop()
    end
    local response, failure = async.call(function(done)
      done = vim.schedule_wrap(done)
      job = Curl.post(vim.tbl_extend("force", request, {
        callback = function(result)
          done(nil, result)
        end,
        on_error = done,
      }))
    end)
    return response or error(failure)
  end
  self.adapter = adapter
  sidecar.async(function()
    local ok, outcome = pcall(self.exchange, self, request, title, send)
    if is_stopped then
      return
    elseif ok then
      return request.callback(outcome)
    end
    request.on_error(type(outcome) == "table" and outcome or { message = outcome })
  end)
  return {
    shutdown = function()
      is_stopped = true
      return job and job:shutdown()
    end,
  }
end

--- The next request starts a new session. This one stays on disk.
function Chat:close()
  if self.session then
    self.session:close(function() end)
    self.session = nil
  end
end

return Chat
