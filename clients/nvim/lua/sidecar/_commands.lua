--- `:Sidecar`. Each subcommand runs as a task, so a refusal that it raises reaches the user as a message.
local async = require("sidecar._async")
local documents = require("sidecar._documents")
local pickers = require("sidecar._pickers")
local sessions = require("sidecar._sessions")
local sidecar = require("sidecar")
local sources = require("sidecar._sources")
local text = require("sidecar._text")

local M = {}

local ITEMS_AFTER_A_HIT = 20
local COMPLETION_WAIT_MS = 2000

---@class (private) sidecar.Invocation
---@field argument? string All that follows the subcommand, as typed.
---@field selection? string The text of the range.
---@field item? integer The item under the cursor.
---@field mods table

--- For `rewind undo`: by session, the revisions before and after this editor's last rewind.
---@type table<string, { before: integer, after: integer }>
local rewinds = {}

---@param argument string?
---@return integer?
local function number(argument)
  return argument and (tonumber(argument:match("^%d+$")) or async.stop(("%q is not a number."):format(argument)))
end

--- Subcommands about a session.
---@type table<string, fun(session: sidecar.Session, call: sidecar.Invocation)>
local commands = {}

function commands.status(session, call)
  documents.show(sources.uri(session.id, "status.yaml"), call.mods)
end

function commands.preview(session, call)
  documents.show(sources.uri(session.id, "request.yaml"), call.mods)
end

function commands.segment(session, call)
  local chosen = number(call.argument) or pickers.segment(session).number
  documents.show(sources.uri(session.id, ("segment/%d.md"):format(chosen)), call.mods)
end

function commands.transcript(session, call)
  if not call.argument then
    return documents.show(sources.uri(session.id, "transcript.md"), call.mods, function()
      vim.cmd("normal! Gzb")
    end)
  end
  local first, last = call.argument:match("^(%d+)[ -]+(%d+)$")
  local path = ("items/%d-%d.md"):format(number(first or call.argument), number(last or call.argument))
  documents.show(sources.uri(session.id, path), call.mods)
end

function commands.search(session, call)
  local query = call.argument or call.selection or pickers.input("Search the transcript: ")
  local id = pickers.hit(session, query).itemId
  documents.show(sources.uri(session.id, ("items/%d-%d.md"):format(id, id + ITEMS_AFTER_A_HIT)), call.mods, function()
    documents.go_to_hit(id, query)
  end)
end

function commands.compact(session, call)
  local record = assert(session:compact({ instructions = call.argument }))
  if record.status ~= "completed" or record.strategy == "none" then
    return text.notify(("Not compacted: %s."):format(record.reason))
  end
  local hint = record.segment and (" :Sidecar segment %d shows what left."):format(record.segment) or ""
  text.notify(("Compacted from %s to %s tokens.%s"):format(text.tokens(record.before), text.tokens(record.after), hint))
end

function commands.pin(session, call)
  local words = call.argument or call.selection or not call.item and pickers.input("Pin: ")
  assert(session:pin(words and { text = words } or { itemId = call.item }))
  text.notify(words and "Pinned." or ("Pinned item %d."):format(call.item))
end

function commands.unpin(session, call)
  local pin = call.argument and { text = call.argument } or pickers.pin(session)
  assert(session:unpin(pin.itemId and { itemId = pin.itemId } or { text = pin.text }))
  text.notify("Unpinned.")
end

function commands.rewind(session, call)
  if call.argument == "undo" then
    local last = rewinds[session.id] or async.stop("There is no rewind to undo.")
    assert(session:rewind({ toRevision = last.before, expectedRevision = last.after }))
    rewinds[session.id] = nil
    return text.notify("The rewind is undone.")
  end
  -- Taken before the picker opens, so that a message that arrives meanwhile is not thrown away unseen.
  local before = assert(session:status()).revision
  local turn = number(call.argument) or pickers.turn(session, "Rewind to just before")
  local after = assert(session:rewind({ toTurn = turn, expectedRevision = before })).revision
  rewinds[session.id] = { before = before, after = after }
  text.notify(("Rewound to just before turn %d. :Sidecar rewind undo takes it back."):format(turn))
end

function commands.fork(session, call)
  local fork = assert(session:fork({ toTurn = number(call.argument) }))
  assert(sidecar.follow(fork.sessionId))
  text.notify(("Forked %s; now following %s."):format(session.id, fork.sessionId))
end

function commands.redact(session, call)
  if call.argument then
    vim.fn.histdel("cmd", [[\<Sid\a*\s\+redact\s\+\S]])
    async.stop("The command line is remembered, so it takes no secret. Select the text, or run :Sidecar redact alone.")
  end
  local secret = call.selection or vim.fn.inputsecret("Text to redact: ")
  if secret == "" then
    return
  end
  local question = ("Redact these %d bytes from every file of the session? This cannot be undone."):format(#secret)
  if async.select(question, { "Cancel", "Redact" }, tostring) == "Redact" then
    local result = assert(session:redact({ text = secret }))
    local forks = #result.forks > 0 and (" These forks may hold it too: %s."):format(table.concat(result.forks, ", "))
    text.notify(("Redacted %s.%s"):format(text.count(result.count, "occurrence"), forks or ""), forks and "WARN" or nil)
  end
end

function commands.close(session)
  assert(session:close())
end

---@param id? string
---@return sidecar.Session
local function join(id)
  return (assert(sidecar.follow(id or pickers.session().sessionId)))
end

--- Just the selected characters, if the range came from a selection within lines.
---@param first integer
---@param last integer
---@return string
local function range_text(first, last)
  local from, to = vim.fn.getpos("'<"), vim.fn.getpos("'>")
  local is_selection = from[2] == first and to[2] == last and vim.fn.visualmode() == "v"
  local lines = is_selection and vim.fn.getregion(from, to) or vim.api.nvim_buf_get_lines(0, first - 1, last, true)
  return table.concat(lines, "\n")
end

---@param invocation vim.api.keyset.create_user_command.command_args
function M.run(invocation)
  local name, argument = invocation.args:match("^(%S*)%s*(.-)%s*$")
  ---@type sidecar.Invocation
  local call = {
    argument = argument ~= "" and argument or nil,
    selection = invocation.range > 0 and range_text(invocation.line1, invocation.line2) or nil,
    item = documents.item_at_cursor(),
    mods = invocation.smods,
  }
  -- In a document, a command is about the session on the screen.
  local shown = sources.parse(vim.api.nvim_buf_get_name(0))
  async.run(function()
    if name == "" or name == "open" then
      return join(call.argument)
    end
    local command = commands[name] or async.stop(("There is no subcommand %q. See :help :Sidecar."):format(name))
    command(shown and (sessions.followed[shown] or join(shown)) or sessions.current or join(), call)
  end)
end

--- Completion has to block, so it gives up on a daemon that is slow.
---@param method string
---@param list string
---@param field string
---@return string[]
local function ask(method, list, field)
  local rows
  local params = { sessionId = list ~= "sessions" and sessions.current and sessions.current.id or nil }
  sidecar.request(method, params, function(_, result)
    rows = result and result[list] or {}
  end)
  vim.wait(COMPLETION_WAIT_MS, function()
    return rows ~= nil
  end, 5)
  return vim.tbl_map(function(row)
    return tostring(row[field])
  end, rows or {})
end

---@param lead string
---@param line string Up to the cursor.
---@return string[]
function M.complete(lead, line)
  local name, candidates = line:match("Sid%a*%s+(%S+)%s"), {}
  if not name then
    candidates = { "open", unpack(vim.tbl_keys(commands)) }
    table.sort(candidates)
  elseif name == "open" then
    candidates = ask("session/list", "sessions", "sessionId")
  elseif name == "segment" then
    candidates = ask("segment/list", "segments", "number")
  elseif name == "rewind" then
    candidates = { "undo" }
  end
  return vim.tbl_filter(function(candidate)
    return vim.startswith(candidate, lead)
  end, candidates)
end

return M
