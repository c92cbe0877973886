--- What each `sidecar://` document holds, and which changes make it stale. The daemon serves all but three.
local json = require("sidecar.json")
local outline = require("sidecar._outline")
local sidecar = require("sidecar")
local text = require("sidecar._text")

local M = {}

local LATEST_ITEMS = 200
-- A document stops at 512 KB, and the newest item must not be the one left out.
local LATEST_BYTES = 400000
local CHANGES_THE_PAST = { delete = true, drop = true, edit = true, reconnect = true, redact = true, rewind = true }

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
  return assert(sidecar.request("workspace/textDocumentContent", { uri = uri })).text
end

---@type table<string, fun(id: string): string>
local LIVE = {
  ["transcript.md"] = function(id)
    local page =
      assert(sidecar.request("transcript/read", { sessionId = id, newestFirst = true, limit = LATEST_ITEMS }))
    local first, room = page.itemIds[1] or 1, LATEST_BYTES
    for index, message in ipairs(page.messages) do
      room = room - #json.encode(message)
      first = room >= 0 and page.itemIds[index] or first
    end
    return served(M.uri(id, ("items/%d-%d.md"):format(first, page.itemIds[1] or 1)))
  end,
  ["request.yaml"] = function(id)
    local request = assert(sidecar.request("context/preview", { sessionId = id }))
    local heading = "What the model sees: " .. text.usage(request.usage)
    return outline.render(heading, { system = request.system, messages = request.messages })
  end,
  ["status.yaml"] = function(id)
    local status = assert(sidecar.request("session/status", { sessionId = id }))
    status.options, status.summaries = nil, nil
    return outline.render(("%s: %s"):format(id, text.usage(status.usage)), status)
  end,
}

--- Waits for the daemon, and raises its error.
---@param uri string
---@return string
function M.read(uri)
  local id, path = M.parse(uri)
  return id and LIVE[path] and LIVE[path](id) or served(uri)
end

---@param uri string
---@param change sidecar.ChangedNotice
---@return boolean
function M.is_stale(uri, change)
  local id, path = M.parse(uri)
  if id ~= change.sessionId or not path then
    return false
  end
  local last = tonumber(path:match("^items/%d+%-(%d+)"))
  if last and change.fromItem then
    return change.fromItem <= last
  end
  return LIVE[path] ~= nil or path == "index.md" or CHANGES_THE_PAST[change.kind] == true
end

return M
