--- One chat's requests, on their way from codecompanion's adapter to curl. At that point a request is in the provider's
--- own format, so the sidecar can manage it while the chat buffer keeps the whole conversation.
local Buffer = require("codecompanion._extensions.sidecar.buffer")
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
---@field buffer sidecar.codecompanion.Buffer
---@field private chat table codecompanion's.
---@field private options sidecar.codecompanion.Options
---@field private adapter table Of the last request.
---@field private dialect sidecar.codecompanion.Dialect
---@field private limit? string The field in which the provider takes a reply's limit.
---@field private store? boolean Whether the user lets the provider store requests.
---@field private title? string As last sent, so that one the user gives the session stays.
---@field private warned? string
local Chat = {}
Chat.__index = Chat

---@param chat table
---@param options sidecar.codecompanion.Options
---@return sidecar.codecompanion.Chat
function Chat.new(chat, options)
  return setmetatable({ chat = chat, buffer = Buffer.new(chat), options = options }, Chat)
end

--- Answers `model/complete` through the chat's own adapter.
---@private
---@type fun(self: sidecar.codecompanion.Chat, params: sidecar.CompleteParams, reply: function)
function Chat:complete(params, reply)
  local adapter, dialect = vim.deepcopy(self.adapter), self.dialect
  local limit, newer_limit = self.limit or dialect.limits[1], dialect.limits[2]
  adapter.opts.stream = false
  local function encode()
    return dialects.summary_call(dialect, params, { store = self.store }, limit)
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
      local answer = type(err.stderr) == "table" and err.stderr.body or ""
      if newer_limit and limit ~= newer_limit and answer:find(newer_limit, 1, true) then
        self.limit = newer_limit -- OpenAI's reasoning models take no other.
        return self:complete(params, reply)
      end
      reply(tostring(err.message) .. answer)
    end,
  })
end

--- The chat's session, made anew if the dialect has changed. Otherwise, why the chat cannot have one.
---@private
---@param url string
---@param body table
---@return sidecar.Session?, string|sidecar.Error?
function Chat:open(url, body)
  local dialect = dialects.of(url)
  if not dialect then
    return nil, ("The extension does not know the API of %s."):format(self.adapter.name)
  end
  local window = self.options.context_window or require("codecompanion.adapters.shared").context_window(self.adapter)
  if not window then
    return nil, "The model's window is unknown; set the extension's `context_window`."
  end
  if dialect ~= self.dialect then
    self:close()
  end
  local limit = vim.iter(dialect.limits):find(function(field)
    return type(body[field]) == "number"
  end)
  self.dialect, self.limit, self.store = dialect, limit or self.limit, body.store
  local reserve, title, old_title = body[limit], self.buffer:title(), self.title
  self.title = title
  return sidecar.open({
    sessionId = self.session and self.session.id,
    dialect = dialect.name,
    model = {
      name = body.model or self.adapter.name,
      contextWindow = window,
      maxOutputTokens = reserve or math.min(USUAL_REPLY_TOKENS, math.floor(window / 4)),
    },
    options = self.options.options,
    title = (title ~= old_title or not self.session) and title or nil,
    agent = "codecompanion",
    workspace = vim.fn.getcwd(),
    complete = function(params, reply)
      self:complete(params, reply)
    end,
  })
end

--- Raises the sidecar's refusal.
---@private
---@param parts sidecar.PrepareParams
---@param is_new boolean Whether the session is.
---@return string body, integer revision
function Chat:prepare(parts, is_new)
  local prepared, err = self.session:prepare(parts)
  if err and err.reason == "revisionConflict" then
    text.notify(("%s was changed elsewhere. It follows the chat buffer again."):format(self.session.id), "WARN")
    prepared, err = self.session:prepare(vim.tbl_extend("force", parts, { expectedRevision = err.data.revision }))
  end
  assert(prepared, err)
  local is_edit = prepared.rewrite ~= nil and prepared.rewrite.reason == "edit"
  self.buffer:stored(assert(self.session:status()).turns, is_new or is_edit)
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
---@param send fun(): table The response.
---@return table response
function Chat:exchange(request, send)
  local body = json.decode(table.concat(vim.fn.readfile(request.body)))
  local session, problem = self:open(request.url, body)
  self.is_managed = session ~= nil
  if not session then
    if self.warned ~= tostring(problem) then
      self.warned = tostring(problem)
      text.notify(self.warned .. " The chat goes on unmanaged.", "WARN")
    end
    return send()
  end
  local is_new = self.session == nil
  self.session, vim.b[self.chat.bufnr].sidecar_session = session, session.id
  if self.adapter.opts.tools then
    body.tools = vim.list_extend(body.tools or {}, assert(session:tools()).tools)
  end
  local parts, response = dialects.split(self.dialect, body), nil
  for _ = 0, MOST_RETRIES do
    local prepared, revision = self:prepare(parts, is_new)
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
---@return table
function Chat:post(adapter, request)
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
    local ok, outcome = pcall(self.exchange, self, request, send)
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

--- Takes out of the chat what a rewind took out of its session, or brings it back.
function Chat:follow_rewind()
  if self.chat.current_request or self.chat.tool_orchestrator then
    self.chat:stop()
  end
  self.session:status(function(_, status)
    if status and self.session and not self.buffer:rewind(status.turns) then
      text.notify("The chat was edited after that turn and cannot be rewound. Its next message undoes this.", "WARN")
    end
  end)
end

--- The next request starts a new session. This one stays on disk.
function Chat:close()
  if self.session then
    self.session:close(function() end)
    self.session, self.limit = nil, nil
    if vim.api.nvim_buf_is_valid(self.chat.bufnr) then
      vim.b[self.chat.bufnr].sidecar_session = nil
    end
  end
end

return Chat
