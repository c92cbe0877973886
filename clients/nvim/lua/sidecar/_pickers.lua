--- Questions for the user. Each runs in a task, and ends it if there is nothing to pick or nothing is picked.
local async = require("sidecar._async")
local sidecar = require("sidecar")
local text = require("sidecar._text")

local M = {}

local LISTED_TURNS = 50

---@generic T
---@param prompt string
---@param items T[]
---@param if_none string
---@param label fun(item: T): string
---@return T
local function pick(prompt, items, if_none, label)
  return #items > 0 and async.select(prompt, items, label) or async.stop(if_none)
end

--- Those of this folder first, and otherwise newest first.
---@return sidecar.SessionRow
function M.session()
  local here, elsewhere, cursor = {}, {}, nil
  repeat
    local page = assert(sidecar.request("session/list", { cursor = cursor }))
    for _, row in ipairs(page.sessions) do
      table.insert(row.workspace == vim.fn.getcwd() and here or elsewhere, row)
    end
    cursor = page.nextCursor
  until not cursor
  return pick("Join a session", vim.list_extend(here, elsewhere), "There are no sessions yet.", function(row)
    return table.concat({
      row.title and ("%s (%s)"):format(text.line(row.title, 50), row.sessionId) or row.sessionId,
      text.line(row.model.name, 30),
      text.usage(row.usage),
      text.count(row.turns, "turn"),
      os.date("%Y-%m-%d %H:%M", math.floor(row.updatedAt)),
    }, " · ")
  end)
end

---@param session sidecar.Session
---@return sidecar.SegmentRow
function M.segment(session)
  return pick("Open a segment", assert(session:segments()).segments, "Nothing has been compacted yet.", function(row)
    local keywords = text.line(table.concat(row.keywords, ", "), 70)
    return ("Segment %d · turns %d-%d · %s"):format(row.number, row.firstTurn, row.lastTurn, keywords)
  end)
end

---@param session sidecar.Session
---@param query string
---@return sidecar.Hit
function M.hit(session, query)
  local hits = assert(session:search({ query = query, limit = 100, ranked = true })).hits
  return pick("Go to a hit", hits, "Nothing matches.", function(hit)
    return ("Item %d · %s · turn %d · %s"):format(hit.itemId, hit.kind, hit.turn, text.line(hit.excerpt, 200))
  end)
end

---@param session sidecar.Session
---@return sidecar.Pin
function M.pin(session)
  return pick("Unpin", assert(session:status()).pins, "Nothing is pinned.", function(pin)
    return (pin.itemId and ("Item %d · "):format(pin.itemId) or "") .. text.line(pin.text, 100)
  end)
end

--- In every dialect, `content` is text or a list of blocks.
---@param content any
---@return string
local function first_words(content)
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
  local turns, cursor = {}, nil
  repeat
    local page = assert(session:read({ newestFirst = true, cursor = cursor }))
    for index, info in ipairs(page.info) do
      if info.startsTurn and #turns < LISTED_TURNS then
        table.insert(turns, { number = info.turn, words = first_words(page.messages[index].content) })
      end
    end
    cursor = page.nextCursor
  until not cursor or #turns == LISTED_TURNS
  return pick(prompt, turns, "There are no turns yet.", function(turn)
    return ("Turn %d · %s"):format(turn.number, turn.words)
  end).number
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
