--- The transport under `vim.lsp`. The built-in one decodes with `vim.json`, which rounds large integers, and never
--- calls back for a cancelled request.
local json = require("sidecar.json")

local M = {}

local INTERNAL_ERROR = -32603
local KEPT_STDERR_BYTES = 2000

--- Returns a function that takes chunks. Each byte of a body is copied once, however many chunks it spans.
---@param on_body fun(body: string)
---@return fun(chunk: string)
local function frame_reader(on_body)
  local chunks, size = {}, 0
  local length ---@type integer?
  return function(chunk)
    chunks[#chunks + 1], size = chunk, size + #chunk
    if length and size < length then
      return
    end
    local data, position = table.concat(chunks), 1
    while true do
      if not length then
        local _, last, digits = data:find("Content%-Length: (%d+)\r\n\r\n", position)
        if not last then
          break
        end
        length, position = tonumber(digits), last + 1
      end
      if #data - position + 1 < length then
        break
      end
      on_body(data:sub(position, position + length - 1))
      length, position = nil, position + length
    end
    chunks, size = { data:sub(position) }, #data - position + 1
  end
end

---@class sidecar.rpc.Hooks
---@field complete fun(params: sidecar.CompleteParams, reply: fun(err: string?, result: sidecar.CompleteResult?))
---@field exited fun(code: integer, stderr: string, last_method?: string) Called after the last message was handled.

---@param cmd string[]
---@param dispatchers vim.lsp.rpc.Dispatchers
---@param hooks sidecar.rpc.Hooks
---@return vim.lsp.rpc.PublicClient
function M.start(cmd, dispatchers, hooks)
  local process ---@type vim.SystemObj
  local last_method ---@type string?
  local waiting, last_id, stderr, closing = {}, 0, "", false

  local function send(message)
    if closing then
      return false
    end
    message.jsonrpc = "2.0"
    local body = json.encode(message)
    process:write(("Content-Length: %d\r\n\r\n"):format(#body) .. body)
    return true
  end

  local function answer(request)
    local function reply(err, result)
      if err then
        send({ id = request.id, error = type(err) == "table" and err or { code = INTERNAL_ERROR, message = err } })
      else
        send({ id = request.id, result = result or vim.NIL })
      end
    end
    local ok, problem = pcall(function()
      if request.method == "model/complete" then
        return hooks.complete(request.params, reply)
      end
      local result, err = dispatchers.server_request(request.method, request.params)
      reply(err, result)
    end)
    if not ok then
      reply(tostring(problem))
    end
  end

  local read = frame_reader(vim.schedule_wrap(function(body)
    local message = json.decode(body)
    last_method = message.method or last_method
    if message.method and message.id then
      answer(message)
    elseif message.method then
      dispatchers.notification(message.method, message.params)
    elseif waiting[message.id] then
      local callback = waiting[message.id]
      waiting[message.id] = nil
      callback(message.error, message.result ~= vim.NIL and message.result or nil)
    end
  end))

  process = vim.system(cmd, {
    stdin = true,
    stdout = function(_, chunk)
      read(chunk or "")
    end,
    stderr = function(_, chunk)
      stderr = (stderr .. (chunk or "")):sub(-KEPT_STDERR_BYTES)
    end,
  }, function(exit)
    closing = true
    dispatchers.on_exit(0, 0) -- Or `vim.lsp` would warn of a failure that the connection is about to mend.
    vim.schedule(function()
      hooks.exited(exit.signal == 0 and exit.code or 128 + exit.signal, vim.trim(stderr), last_method)
    end)
  end)

  return {
    request = function(method, params, callback, on_reply)
      last_id = last_id + 1
      local id = last_id
      waiting[id] = function(err, result)
        if on_reply then
          on_reply(id)
        end
        callback(err, result, id)
      end
      return send({ id = id, method = method, params = params }), id
    end,
    notify = function(method, params)
      return send({ method = method, params = params })
    end,
    is_closing = function()
      return closing
    end,
    terminate = function()
      if closing then
        return
      end
      closing = true
      process:write(nil) -- Behind a `.cmd` file the program is a grandchild, which only the end of its input reaches.
      process:kill("sigterm")
    end,
  }
end

return M
