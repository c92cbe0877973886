--- Keeps a chat buffer in step with its session. The chat sends all of its messages each time, so its next request
--- would otherwise undo a rewind or a redaction.
local parser = require("codecompanion.interactions.chat.parser")
local text = require("sidecar._text")

---@class (private) sidecar.codecompanion.Buffer
---@field private chat table codecompanion's.
---@field private turns table<table, integer> The session's turn, by message.
---@field private certain_from integer An edit has renumbered the turns before this one.
---@field private rewound table[] Taken out since the last request. Undoing the rewind brings them back.
local Buffer = {}
Buffer.__index = Buffer

---@param chat table
---@return sidecar.codecompanion.Buffer
function Buffer.new(chat)
  local turns = setmetatable({}, { __mode = "k" })
  return setmetatable({ chat = chat, turns = turns, certain_from = 0, rewound = {} }, Buffer)
end

--- The chat's own, or else the first words that the user typed. Its first message may be an attached file.
---@return string?
function Buffer:title()
  local prompt = vim.iter(self.chat.messages):find(function(message)
    return message.role == "user" and not message.context and (message.opts or {}).visible ~= false
  end)
  local words = self.chat.title or prompt and prompt.content
  return type(words) == "string" and text.line(words, 100) or nil
end

--- Notes that the session now holds all of the chat's messages.
---@param turn integer The session's latest.
---@param is_renumbered boolean Older messages were changed, or the session is a new one.
function Buffer:stored(turn, is_renumbered)
  self.rewound, self.certain_from = {}, is_renumbered and turn - 1 or self.certain_from
  local previous = 0
  for _, message in ipairs(self.chat.messages) do
    if message.role ~= "system" then
      previous = self.turns[message] or (message.role == "user" and turn or previous)
      self.turns[message] = math.min(previous, is_renumbered and self.turns[message] and turn - 1 or turn)
    end
  end
end

--- Draws the messages anew, and keeps what the user has typed since.
---@private
function Buffer:render()
  local chat = self.chat
  local typed = parser.messages(chat, chat.header_line)
  local shown = vim.list_slice(chat.messages)
  table.insert(shown, { role = "user", content = typed and typed.content or "" })
  chat.ui:render(chat.buffer_context, shown, { stop_context_insertion = true })
  chat.header_line = (parser.headers(chat) or 0) + 1
  chat.context:render()
end

--- Keeps the messages of the first `last` turns.
---@param last integer
---@return boolean is_done False if it is not known where that turn ends.
function Buffer:rewind(last)
  if last > 0 and last < self.certain_from then
    return false
  end
  local kept, rewound, turn = {}, {}, 0
  for _, message in ipairs(vim.list_extend(vim.list_slice(self.chat.messages), self.rewound)) do
    turn = self.turns[message] or turn -- The newest reply is not stored yet.
    table.insert((turn <= last or message.role == "system") and kept or rewound, message)
  end
  self.chat.messages, self.rewound = kept, rewound
  self:render()
  return true
end

---@param secret string
function Buffer:redact(secret)
  local function replace(holder, field, part)
    if holder and type(holder[field]) == "string" then
      holder[field] = table.concat(vim.split(holder[field], part, { plain = true }), "[redacted]")
    end
  end
  for _, message in ipairs(vim.list_extend(vim.list_slice(self.chat.messages), self.rewound)) do
    replace(message, "content", secret)
    for _, call in ipairs(message.tools and message.tools.calls or {}) do
      replace(call["function"], "arguments", vim.json.encode(secret):sub(2, -2))
    end
  end
end

return Buffer
