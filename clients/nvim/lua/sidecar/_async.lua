--- One operation, three ways to call it: with a callback, inside `run`, or blocking.
local text = require("sidecar._text")

local M = {}

---@class sidecar.Error
---@field reason sidecar.Reason|"notInstalled"|"unavailable"|"connectionLost"
---@field message string For people.
---@field code? integer
---@field data? sidecar.ErrorData
local Error = {}

function Error:__tostring()
  return self.message
end

---@alias sidecar.Callback fun(err: sidecar.Error?, result: any)
---@alias sidecar.Operation fun(done: sidecar.Callback): function? Returns what cancels it.

-- Only these coroutines are suspended: the owner of any other would not expect it.
local tasks = setmetatable({}, { __mode = "k" })

---@param fields sidecar.Error
---@return sidecar.Error
function M.error(fields)
  return setmetatable(fields, Error)
end

---@param task thread
local function resume(task, ...)
  local ok, problem = coroutine.resume(task, ...)
  if not ok and getmetatable(problem) ~= Error then
    error(debug.traceback(task, tostring(problem)), 0)
  elseif not ok and problem.reason ~= "cancelled" then
    text.notify(problem.message, "ERROR")
  end
end

--- Runs `body` as a task. A `sidecar.Error` that it raises is shown to the user.
---@param body function
function M.run(body, ...)
  local task = coroutine.create(body)
  tasks[task] = true
  resume(task, ...)
end

---@return boolean
function M.in_task()
  return tasks[coroutine.running() or false] == true
end

--- With a callback, returns what cancels the operation. Without, waits, and returns its result or `nil, err`.
---@param operation sidecar.Operation
---@param callback? sidecar.Callback
---@return any, sidecar.Error?
function M.call(operation, callback)
  if callback then
    return operation(callback)
  end
  local outcome, suspended
  local cancel = operation(function(err, result)
    outcome = { result, err }
    if suspended then
      resume(suspended)
    end
  end)
  if not outcome and M.in_task() then
    suspended = coroutine.running()
    coroutine.yield()
  end
  while not outcome do
    local _, why = vim.wait(60000, function()
      return outcome ~= nil
    end, 10)
    if why == -2 then
      if cancel then
        cancel()
      end
      return nil, M.error({ reason = "cancelled", message = "Interrupted." })
    end
  end
  return outcome[1], outcome[2]
end

--- In a task, `vim.ui.select`. The task ends quietly if the user picks nothing.
---@generic T
---@param prompt string
---@param items T[]
---@param label fun(item: T): string
---@return T
function M.select(prompt, items, label)
  return M.call(function(done)
    vim.ui.select(items, { prompt = prompt, format_item = label, kind = "sidecar" }, function(item)
      done(nil, item)
    end)
  end) or M.stop()
end

--- Ends the task, with a message for the user or quietly.
---@param message? string
---@return any
function M.stop(message)
  error(M.error({ reason = message and "invalidParams" or "cancelled", message = message or "Cancelled." }))
end

return M
