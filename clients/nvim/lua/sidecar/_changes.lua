--- Subcommands that change a session. Every prompt and every result names it.
local async = require("sidecar._async")
local documents = require("sidecar._documents")
local pickers = require("sidecar._pickers")
local sidecar = require("sidecar")
local text = require("sidecar._text")

---@type table<string, fun(session: sidecar.Session, call: sidecar.Invocation)>
local M = {}

--- For `rewind undo`: by session, the revisions before and after this editor's last rewind.
---@type table<string, { before: integer, after: integer }>
local rewinds = {}

--- Ends the task unless the user agrees.
---@param question string
---@param verb string
local function confirm(question, verb)
  return async.select(question, { "Cancel", verb }, tostring) == verb or async.stop()
end

--- Offers to pin again what a rewind or a fork has left behind.
---@param session sidecar.Session
---@param before sidecar.Pin[]
local function offer_lost_pins(session, before)
  local now = assert(session:status()).pins
  local lost = vim.tbl_filter(function(pin)
    return not vim.iter(now):any(function(kept)
      return kept.text == pin.text
    end)
  end, before)
  if #lost == 0 then
    return
  end
  local first = text.line(lost[1].text, 60) .. (#lost > 1 and ", …" or "")
  local question = ("%s no longer has %s: %s"):format(text.named(session), text.count(#lost, "pin"), first)
  if async.select(question, { "Pin again", "Leave unpinned" }, tostring) == "Pin again" then
    for _, pin in ipairs(lost) do
      if not (pin.itemId and session:pin({ itemId = pin.itemId })) then
        assert(session:pin({ text = pin.text }))
      end
    end
    text.notify(("Kept %s in %s."):format(text.count(#lost, "pin"), text.named(session)))
  end
end

function M.compact(session, call)
  local record, name = assert(session:compact({ instructions = call.argument })), text.named(session)
  if record.status ~= "completed" or record.strategy == "none" then
    return text.notify(("Did not compact %s: %s."):format(name, record.reason))
  end
  local sentences =
    { ("Compacted %s from %s to %s tokens."):format(name, text.tokens(record.before), text.tokens(record.after)) }
  table.insert(
    sentences,
    record.fallback and ("It was done without a model, because %s."):format(text.line(record.fallback, 400))
  )
  table.insert(sentences, record.segment and (":Sidecar segment %d shows what left."):format(record.segment))
  text.notify(table.concat(sentences, " "), record.fallback and "WARN" or nil)
end

function M.pin(session, call)
  local name, item = text.named(session), call.target.item
  local words = call.argument or call.selection or not item and pickers.input(("Pin in %s: "):format(name))
  assert(session:pin(words and { text = words } or { itemId = item }))
  text.notify(("Pinned %s in %s."):format(words and "the text" or "item " .. item, name))
end

function M.unpin(session, call)
  local pin = call.argument and { text = call.argument } or call.target.pin or pickers.pin(session)
  assert(session:unpin(pin.itemId and { itemId = pin.itemId } or { text = pin.text }))
  text.notify(("Unpinned in %s."):format(text.named(session)))
end

function M.drop(session, call)
  local ids = not call.argument and call.target.items or { pickers.item(call) }
  local what = #ids == 1 and "item " .. ids[1] or text.count(#ids, "item")
  confirm(
    ("Drop %s from what the model sees in %s? The transcript keeps all."):format(what, text.named(session)),
    "Drop"
  )
  assert(session:drop({ itemIds = ids }))
  text.notify(("Dropped %s from %s."):format(what, text.named(session)))
end

---@param session sidecar.Session
---@param params sidecar.RewindParams
---@param if_changed string
---@return integer revision
local function rewind(session, params, if_changed)
  local result, err = session:rewind(params)
  if err and err.reason == "revisionConflict" then
    async.stop(if_changed:format(text.named(session)))
  end
  return assert(result, err).revision
end

function M.rewind(session, call)
  -- Taken before the picker opens, so that a message that arrives meanwhile is not thrown away unseen.
  local before, name = assert(session:status()), text.named(session)
  if call.argument == "undo" then
    local last = rewinds[session.id] or async.stop(("There is no rewind to undo in %s."):format(name))
    local params = { toRevision = last.before, expectedRevision = last.after }
    rewind(session, params, "It is too late to undo: %s has gone on since the rewind.")
    rewinds[session.id] = nil
    text.notify(("The rewind of %s is undone."):format(name))
  else
    local turn = pickers.number(call.argument) or pickers.turn(session, ("Rewind %s to just before"):format(name))
    local params = { toTurn = turn, expectedRevision = before.revision }
    local after = rewind(session, params, "Nothing was rewound: %s changed while you chose. Try again.")
    rewinds[session.id] = { before = before.revision, after = after }
    text.notify(("Rewound %s to just before turn %d. :Sidecar rewind undo takes it back."):format(name, turn))
  end
  offer_lost_pins(session, before.pins)
end

function M.fork(session, call)
  local window, pins = vim.api.nvim_get_current_win(), assert(session:status()).pins
  local fork = assert(sidecar.follow(assert(session:fork({ toTurn = pickers.number(call.argument) })).sessionId))
  documents.turn_to(fork.id, window)
  text.notify(("Forked %s; now following %s."):format(text.named(session), fork.id))
  offer_lost_pins(fork, pins)
end

function M.redact(session, call)
  if call.argument then
    vim.fn.histdel("cmd", [[\<Sid\a*\s\+redact\s\+\S]])
    async.stop("The command line is remembered, so it takes no secret. Select the text, or run :Sidecar redact alone.")
  end
  -- By its id alone: the title may hold the secret, and messages are remembered too.
  local secret = call.selection or vim.fn.inputsecret(("Text to redact in %s: "):format(session.id))
  if secret == "" then
    return
  end
  confirm(("Redact these %d bytes from every file of %s? This cannot be undone."):format(#secret, session.id), "Redact")
  local result = assert(session:redact({ text = secret }))
  local forks = #result.forks > 0 and (" These forks may hold it too: %s."):format(table.concat(result.forks, ", "))
  local count = text.count(result.count, "occurrence")
  text.notify(("Redacted %s in %s.%s"):format(count, session.id, forks or ""), forks and "WARN" or nil)
end

function M.rename(session, call)
  local title = call.argument or pickers.input(("Rename %s: "):format(text.named(session)))
  assert(session:rename({ title = title }))
  text.notify(("Renamed %s to %s."):format(session.id, text.line(title, 100)))
end

function M.delete(session)
  confirm(("Delete %s and all its files? This cannot be undone."):format(text.named(session)), "Delete")
  assert(session:delete()) -- The daemon's notification tells the user.
end

function M.close(session)
  assert(session:close())
  text.notify(("No longer following %s."):format(text.named(session)))
end

return M
