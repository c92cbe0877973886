--- Where each provider's API keeps the things that the sidecar asks about.
local json = require("sidecar.json")

local M = {}

---@class (private) sidecar.codecompanion.Dialect
---@field name sidecar.DialectName
---@field messages string The request's field.
---@field system? string
---@field limits string[] The fields that may limit a reply's tokens, the most widely known first.
---@field answer fun(response: table): sidecar.CompleteResult

---@param blocks table[]
---@return string
local function joined_text(blocks)
  return table.concat(vim.tbl_map(function(block)
    return type(block.text) == "string" and block.text or ""
  end, blocks))
end

---@type table<string, sidecar.codecompanion.Dialect>
local BY_PATH = {
  ["/chat/completions"] = {
    name = "openai-chat",
    limits = { "max_tokens", "max_completion_tokens" },
    messages = "messages",
    answer = function(response)
      local choice = response.choices[1]
      local reason = ({ stop = "stop", length = "length" })[choice.finish_reason]
      return { text = joined_text({ { text = choice.message.content } }), stopReason = reason or "other" }
    end,
  },
  ["/messages"] = {
    name = "anthropic",
    limits = { "max_tokens" },
    messages = "messages",
    system = "system",
    answer = function(response)
      local reason = ({ end_turn = "stop", stop_sequence = "stop", max_tokens = "length" })[response.stop_reason]
      return { text = joined_text(response.content), stopReason = reason or "other" }
    end,
  },
  ["/responses"] = {
    name = "openai-responses",
    limits = { "max_output_tokens" },
    messages = "input",
    system = "instructions",
    answer = function(response)
      local text, reason = "", ({ completed = "stop", incomplete = "length" })[response.status]
      for _, item in ipairs(response.output) do
        text = text .. (item.type == "message" and joined_text(item.content) or "")
        reason = item.type == "function_call" and "other" or reason
      end
      return { text = text, stopReason = reason or "other" }
    end,
  },
}

---@param url string
---@return sidecar.codecompanion.Dialect?
function M.of(url)
  for path, dialect in pairs(BY_PATH) do
    if vim.endswith(url:match("^[^?]*"), path) then
      return dialect
    end
  end
end

--- Takes a request's body apart, into the params of `context/prepare`.
---@param dialect sidecar.codecompanion.Dialect
---@param body table
---@return sidecar.PrepareParams
function M.split(dialect, body)
  local settings = vim.tbl_extend("force", body, {})
  local function take(field)
    local value = settings[field]
    settings[field] = nil
    return value or vim.NIL
  end
  take("context_management") -- The provider's own compaction would rewrite the history behind the sidecar's back.
  local system = dialect.system and take(dialect.system)
  return { messages = take(dialect.messages), system = system, tools = take("tools"), settings = settings }
end

--- The inverse of `split`, as JSON.
---@param dialect sidecar.codecompanion.Dialect
---@param parts { messages: any, system: any, tools: any, settings: any }
---@return string
function M.join(dialect, parts)
  local body = vim.tbl_extend("force", parts.settings, { [dialect.messages] = parts.messages })
  body.tools = parts.tools ~= vim.NIL and parts.tools or nil
  if dialect.system then
    body[dialect.system] = parts.system
  end
  return json.encode(body)
end

--- The body for a `model/complete`, which does not stream.
---@param dialect sidecar.codecompanion.Dialect
---@param params sidecar.CompleteParams
---@param defaults table The settings of a call that has none.
---@param limit string One of the dialect's `limits`.
---@return string
function M.summary_call(dialect, params, defaults, limit)
  local settings = vim.tbl_extend("force", params.settings or defaults, { model = params.model })
  for _, field in ipairs({ "stream", "stream_options", unpack(dialect.limits) }) do
    settings[field] = nil
  end
  settings[limit] = params.maxOutputTokens
  return M.join(dialect, vim.tbl_extend("force", params, { settings = settings }))
end

--- The provider's usage object, from a whole response or from the events of a stream.
---@param body string
---@return table?
function M.usage(body)
  local usage = {}
  for _, event in ipairs(body:find("^%s*{") and { body } or vim.split(body, "\n", { plain = true })) do
    if event:find('"usage"', 1, true) then
      local ok, value = pcall(vim.json.decode, event:match("{.*") or "", { luanil = { object = true } })
      local found = ok and (value.usage or (value.message or value.response or {}).usage)
      usage = vim.tbl_extend("force", usage, found or {})
    end
  end
  return next(usage) and usage or nil
end

return M
