--- What each `sidecar://` document holds, and which changes make it stale.
local async = require("sidecar._async")
local outline = require("sidecar._outline")
local session_list = require("sidecar._session_list")
local sessions = require("sidecar._sessions")
local sidecar = require("sidecar")
local text = require("sidecar._text")
local view = require("sidecar._context_view")

local M = {}

M.SESSIONS = "sidecar://sessions"

local CHANGES_THE_PAST = { delete = true, drop = true, edit = true, reconnect = true, redact = true, rewind = true }

--- What a document keeps between two readings.
---@class (private) sidecar.Memo
---@field unfolded table<integer, boolean> By compaction. Only the latest is, until the user says otherwise.
---@field shown? table<integer, sidecar.HandoverResult> Those that are unfolded now.
---@field past { compactions?: sidecar.CompactionRow[], [integer]: sidecar.HandoverResult } These take reading the log.

---@param id string
---@param path string
---@return string
function M.uri(id, path)
  return ("sidecar://session/%s/%s"):format(id, path)
end

---@param uri string
---@return string? id, string? path
function M.parse(uri)
  return uri:match("^sidecar://session/([^/]+)/(.+)$")
end

---@param uri string
---@return string
local function served(uri)
  local document, err = sidecar.request("workspace/textDocumentContent", { uri = uri })
  local is_newer = uri:find("/latest%.md$") or uri:find("/request%.md$") or uri:find("/item/%d+%.md$")
  if is_newer and err and err.data and err.data.field == "uri" then
    async.stop(text.OLD_DAEMON)
  end
  return assert(document, err).text
end

---@param session sidecar.Session
---@param memo sidecar.Memo
---@return sidecar.Page
local function context(session, memo)
  local overview, status = assert(session:overview()), assert(session:status())
  local past, handovers = memo.past, {}
  if not past.compactions or #past.compactions ~= status.compactions then
    past.compactions = assert(session:compactions()).compactions
  end
  for number = 1, #past.compactions do
    if vim.F.if_nil(memo.unfolded[number], number == #past.compactions) then
      past[number] = past[number] or assert(session:handover({ number = number }))
      handovers[number] = past[number]
    end
  end
  memo.shown = handovers
  return view.context(status, overview, past.compactions, handovers)
end

--- Those that any change may alter.
---@type table<string, fun(session: sidecar.Session, memo: sidecar.Memo): string|sidecar.Page>
local LIVE = {
  context = context,
  status = function(session)
    return view.status(assert(session:status()))
  end,
  ["transcript.md"] = function(session)
    return served(M.uri(session.id, "latest.md"))
  end,
  ["request.yaml"] = function(session)
    local request = assert(session:preview())
    local heading = "What the model sees: " .. text.usage(request.usage)
    return outline.render(heading, { system = request.system, messages = request.messages })
  end,
  ["status.yaml"] = function(session)
    local status = assert(session:status())
    status.options, status.summaries = nil, nil
    return outline.render(("%s: %s"):format(session.id, text.usage(status.usage)), status)
  end,
}

--- In a task. It watches the session first, so that the document hears of every change, and raises the daemon's error.
---@param uri string
---@param memo sidecar.Memo
---@return string|sidecar.Page
function M.read(uri, memo)
  if uri == M.SESSIONS then
    return session_list.page()
  end
  local id, path = M.parse(uri)
  local session = id and sessions.watched(id)
  return session and LIVE[path] and LIVE[path](session, memo) or served(uri)
end

--- Also clears the memo of what the change has outdated.
---@param uri string
---@param change sidecar.ChangedNotice
---@param memo sidecar.Memo
---@return boolean
function M.is_stale(uri, change, memo)
  local id, path = M.parse(uri)
  if id ~= change.sessionId or not path then
    return false
  end
  if CHANGES_THE_PAST[change.kind] then
    memo.past = {}
    return true
  end
  local last = tonumber(path:match("^items/%d+%-(%d+)") or path:match("^item/(%d+)"))
  if last then -- The item after the last gives the page its link to the next.
    return (change.fromItem or math.huge) <= last + 1
  end
  return LIVE[path] ~= nil or path == "index.md" or path == "request.md" or path == "latest.md"
end

return M
