--- `:Sidecar`. Each subcommand runs as a task, so a refusal that it raises reaches the user as a message.
local async = require("sidecar._async")
local discovery = require("sidecar._discovery")
local documents = require("sidecar._documents")
local pickers = require("sidecar._pickers")
local sessions = require("sidecar._sessions")
local sidecar = require("sidecar")
local sources = require("sidecar._sources")
local terminal = require("sidecar._terminal")
local text = require("sidecar._text")

local M = {}

local COMPLETION_WAIT_MS = 2000

---@class (private) sidecar.Invocation
---@field argument? string All that follows the subcommand, as typed.
---@field words string[] The same, split at spaces that are not escaped.
---@field selection? string The text of the range.
---@field target sidecar.Target What is under the cursor.
---@field mods? table

--- Subcommands about a session.
---@type table<string, fun(session: sidecar.Session, call: sidecar.Invocation)>
local commands = vim.tbl_extend("error", require("sidecar._changes"), {})

function commands.context(session, call)
  documents.show(sources.uri(session.id, "context"), call.mods)
end

---@param readable string
---@param raw string
---@return fun(session: sidecar.Session, call: sidecar.Invocation)
local function in_two_forms(readable, raw)
  return function(session, call)
    if call.argument and call.argument ~= "raw" then
      async.stop(("%q is not known. The only argument is `raw`."):format(call.argument))
    end
    documents.show(sources.uri(session.id, call.argument and raw or readable), call.mods)
  end
end

commands.status = in_two_forms("status", "status.yaml")
commands.preview = in_two_forms("request.md", "request.yaml")

function commands.segment(session, call)
  local chosen = pickers.number(call.argument) or pickers.segment(session).number
  documents.show(sources.uri(session.id, ("segment/%d.md"):format(chosen)), call.mods)
end

function commands.transcript(session, call)
  if not call.argument then
    return documents.show(sources.uri(session.id, "transcript.md"), call.mods, function()
      vim.cmd("normal! Gzb")
    end)
  end
  local first, last = call.argument:match("^(%d+)[ -]+(%d+)$")
  local path = ("items/%d-%d.md"):format(pickers.number(first or call.argument), pickers.number(last or call.argument))
  documents.show(sources.uri(session.id, path), call.mods)
end

function commands.search(session, call)
  local query = call.argument or call.selection or pickers.input(("Search %s: "):format(text.named(session)))
  require("sidecar._search").run(session, query)
end

function commands.explain(session, call)
  local lines = require("sidecar._context_view").explanation(assert(session:explain({ itemId = pickers.item(call) })))
  local frame = { border = "rounded", title = (" %s "):format(text.named(session)), max_width = 80 }
  local buffer = vim.lsp.util.open_floating_preview(lines, "", frame)
  vim.bo[buffer].modeline = false
end

---@param id? string
---@return sidecar.Session
local function join(id)
  return (assert(sidecar.follow(id or pickers.session().sessionId)))
end

--- Subcommands that need no session.
---@type table<string, fun(call: sidecar.Invocation)>
local openers = vim.tbl_extend("error", terminal.commands, {
  open = function(call)
    local window, session = vim.api.nvim_get_current_win(), join(call.argument)
    discovery.forget()
    documents.turn_to(session.id, window)
    text.notify(("Following %s."):format(text.named(session)))
  end,
  sessions = function(call)
    documents.show(sources.SESSIONS, call.mods)
  end,
})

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

---@param invocation { args: string, fargs?: string[], range: integer, line1?: integer, line2?: integer, smods?: table }
---@param id? string The session of the row on which a key was pressed.
function M.run(invocation, id)
  local name, argument = invocation.args:match("^(%S*)%s*(.-)%s*$")
  ---@type sidecar.Invocation
  local call = {
    argument = argument ~= "" and argument or nil,
    words = vim.list_slice(invocation.fargs or {}, 2),
    selection = invocation.range > 0 and range_text(invocation.line1, invocation.line2) or nil,
    target = documents.target(),
    mods = invocation.smods,
  }
  id = id or sessions.in_view()
  async.run(function()
    local opener = openers[name == "" and "open" or name]
    if opener then
      return opener(call)
    end
    local command = commands[name] or async.stop(("There is no subcommand %q. See :help :Sidecar."):format(name))
    command(id and sessions.watched(id) or join(), call)
  end)
end

--- Completion has to block, so it gives up on a daemon that is slow.
---@param method string
---@param list string
---@param field string
---@return string[]
local function ask(method, list, field)
  local rows
  local params = { sessionId = list ~= "sessions" and sessions.in_view() or nil }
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
    candidates = vim.list_extend(vim.tbl_keys(openers), vim.tbl_keys(commands))
    table.sort(candidates)
  elseif name == "open" then
    candidates = ask("session/list", "sessions", "sessionId")
  elseif name == "segment" then
    candidates = ask("segment/list", "segments", "number")
  elseif name == "rewind" then
    candidates = { "undo" }
  elseif name == "status" or name == "preview" then
    candidates = { "raw" }
  elseif name == "run" then
    candidates = terminal.agents()
  elseif name == "import" then
    candidates = vim.fn.getcompletion(lead, "file")
  end
  return vim.tbl_filter(function(candidate)
    return vim.startswith(candidate, lead)
  end, candidates)
end

return M
