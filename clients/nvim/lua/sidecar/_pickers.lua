--- Questions for the user. Each runs in a task, and ends it if there is nothing to pick or nothing is picked.
local async = require("sidecar._async")
local session_list = require("sidecar._session_list")
local text = require("sidecar._text")

local M = {}

local TURNS_AT_ONCE = 50
local NO_NUMBER = "%q is not a number from 1 up."

---@generic T
---@param prompt string
---@param items T[]
---@param if_none string
---@param label fun(item: T): string
---@return T
local function pick(prompt, items, if_none, label)
  return #items > 0 and async.select(prompt, items, label) or async.stop(if_none)
end

--- Where there is none, it shows how to start one.
---@return sidecar.SessionRow
function M.session()
  local entries = session_list.read()
  if #entries == 0 then
    require("sidecar._documents").show(require("sidecar._sources").SESSIONS)
  end
  return pick("Follow a session", entries, "There are no sessions yet.", session_list.label).row
end

---@param session sidecar.Session
---@return sidecar.SegmentRow
function M.segment(session)
  local name, segments = text.named(session), assert(session:segments()).segments
  return pick("Open a segment of " .. name, segments, ("Nothing has been compacted in %s."):format(name), function(row)
    local topic = text.line(row.topic or table.concat(row.keywords, ", "), 70)
    return ("Segment %d · turns %d-%d · %s"):format(row.number, row.firstTurn, row.lastTurn, topic)
  end)
end

---@param session sidecar.Session
---@return sidecar.Pin
function M.pin(session)
  local name, pins = text.named(session), assert(session:status()).pins
  return pick("Unpin in " .. name, pins, ("Nothing is pinned in %s."):format(name), function(pin)
    return (pin.itemId and ("Item %d · "):format(pin.itemId) or "") .. text.line(pin.text, 100)
  end)
end

---@param argument string?
---@return integer?
function M.number(argument)
  return argument and (tonumber(argument:match("^0*[1-9]%d*$")) or async.stop(NO_NUMBER:format(argument)))
end

--- The one that a command names, or else the one under the cursor.
---@param call sidecar.Invocation
---@return integer
function M.item(call)
  return M.number(call.argument) or call.target.item or async.stop("Give an item's number, or put the cursor on one.")
end

---@param message table Of any dialect. It holds text or a list of blocks.
---@return string
local function first_words(message)
  local content = message.content or message.parts
  for _, block in ipairs(type(content) == "table" and content or { { text = content } }) do
    if type(block) == "table" and type(block.text) == "string" then
      return text.line(block.text, 100)
    end
  end
  return "(no text)"
end

---@param session sidecar.Session
---@param prompt string
---@return integer
function M.turn(session, prompt)
  local cursor, chosen = nil, nil
  repeat
    local turns = {}
    repeat
      local page = assert(session:read({ newestFirst = true, cursor = cursor }))
      for index, info in ipairs(page.info) do
        if info.startsTurn then
          local label = ("Turn %d · %s"):format(info.turn, first_words(page.messages[index]))
          table.insert(turns, { number = info.turn, label = label })
        end
      end
      cursor = page.nextCursor
    until not cursor or #turns >= TURNS_AT_ONCE
    turns[#turns + 1] = cursor and { label = "Earlier turns…" }
    chosen = pick(prompt, turns, ("%s has no turns yet."):format(text.named(session)), function(turn)
      return turn.label
    end).number
  until chosen
  return chosen
end

---@param prompt string
---@return string
function M.input(prompt)
  local answer = async.call(function(done)
    vim.ui.input({ prompt = prompt }, function(typed)
      done(nil, typed)
    end)
  end)
  return answer ~= "" and answer or async.stop()
end

return M
