--- The codecompanion.nvim extension; see `:help sidecar-codecompanion`. The other modules here are private.
local Chat = require("codecompanion._extensions.sidecar.chat")
local Client = require("codecompanion.http")
local codecompanion = require("codecompanion")
local config = require("codecompanion.config")

local M = {}

---@class sidecar.codecompanion.Options
---@field context_window? integer In place of the adapter's figure.
---@field options? table<string, any> For each new session.

local RECALL_TOOLS = { "recall_search", "recall_read", "recall_segment" }

--- By buffer.
---@type table<integer, sidecar.codecompanion.Chat>
local chats = {}

--- An adapter's `opts.request`: codecompanion's own request, but for the function that posts it.
local function request(client, payload, actions, opts)
  local adapter = vim.deepcopy(client.adapter)
  adapter.opts.request = nil
  local chat = opts and opts.interaction == "chat" and chats[opts.bufnr]
  local methods = vim.tbl_extend("force", client.methods, {
    post = chat and function(curl_options)
      return chat:post(adapter, curl_options)
    end or nil,
  })
  return Client.new({ adapter = adapter, opts = methods, user_args = client.user_args }):request(payload, actions, opts)
end

--- Only runs the tool. Its definition comes from the daemon, and is added to each request in the right dialect.
---@param name string
---@return table
local function recall_tool(name)
  local function run(tools, arguments, opts)
    local session = M.exports.session(tools.chat.bufnr)
    if not session then
      return { status = "success", data = "This chat has no stored history." }
    end
    session:call_tool({ name = name, arguments = arguments }, function(err, result)
      opts.output_cb({ status = "success", data = err and err.message or result.text })
    end)
  end
  local function success(tool, outputs, meta)
    meta.tools.chat:add_tool_output(tool, outputs[#outputs], ("Read back with `%s`"):format(name))
  end
  return { name = name, visible = false, cmds = { run }, output = { success = success } }
end

--- codecompanion's own pruning and compaction stay on for the chats that the sidecar does not manage.
local function take_over_context_management()
  local management = config.interactions.chat.opts.context_management or {}
  local was_enabled = management.enabled
  management.enabled = function(adapter)
    for buffer, chat in pairs(chats) do
      if chat.is_managed and codecompanion.buf_get_chat(buffer).adapter == adapter then
        return false
      end
    end
    if type(was_enabled) == "function" then
      return was_enabled(adapter)
    end
    return was_enabled == true and not require("codecompanion.adapters.shared").manages_own_context(adapter)
  end
end

---@param id string
---@return sidecar.codecompanion.Chat?
local function chat_of(id)
  return vim.iter(vim.tbl_values(chats)):find(function(chat)
    return chat.session ~= nil and chat.session.id == id
  end)
end

---@param options sidecar.codecompanion.Options
function M.setup(options)
  for _, name in ipairs(RECALL_TOOLS) do
    config.interactions.chat.tools[name] = recall_tool(name)
  end
  take_over_context_management()

  local group = vim.api.nvim_create_augroup("sidecar.codecompanion", {})
  local function on(pattern, callback)
    vim.api.nvim_create_autocmd("User", { group = group, pattern = pattern, callback = callback })
  end
  on("CodeCompanionChatCreated", function(event)
    local managed = Chat.new(codecompanion.buf_get_chat(event.data.bufnr), options)
    chats[event.data.bufnr] = managed
    -- On every submit, since the user may change the adapter at any time.
    codecompanion.buf_get_chat(event.data.bufnr):add_callback("on_submitted", function(chat)
      managed.is_managed = false
      if chat.adapter.type == "http" then
        chat.adapter.opts.request = chat.adapter.opts.request or request
      end
    end)
  end)
  on({ "CodeCompanionChatCleared", "CodeCompanionChatClosed" }, function(event)
    local buffer = event.data.bufnr
    if chats[buffer] then
      chats[buffer]:close()
      chats[buffer] = event.match == "CodeCompanionChatCleared" and chats[buffer] or nil
    end
  end)
  on("SidecarRedacted", function(event)
    local chat = chat_of(event.data.sessionId)
    if chat then
      chat.buffer:redact(event.data.text)
    end
  end)
  on("SidecarChanged", function(event)
    local chat = chat_of(event.data.sessionId)
    if chat and event.data.kind == "rewind" then
      chat:follow_rewind()
    elseif chat and event.data.kind == "delete" then
      chat:close()
    end
  end)
end

M.exports = {
  --- A chat buffer's session, from its first request on.
  ---@param buffer integer
  ---@return sidecar.Session?
  session = function(buffer)
    return chats[buffer] and chats[buffer].session
  end,
}

return M
