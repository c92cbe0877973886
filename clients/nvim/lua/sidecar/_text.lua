--- Words for people. Text from a conversation goes through `line` before it is shown outside a document.
local M = {}

M.WORK = { prefire = "summarizing in background", in_progress = "compacting…" }
M.OLD_DAEMON = "The running daemon is too old for this. Upgrade `sidecar`, and run `sidecar stop`."

local SUMMARIZERS = { client = "by the agent's model", extractive = "without a model", none = "with no summary" }

--- One short line, with no control characters.
---@param text string
---@param width integer In characters.
---@return string
function M.line(text, width)
  local plain = vim.trim((text:sub(1, 8 * width):gsub("[%c%s]+", " ")))
  local is_cut = #text > 8 * width or vim.fn.strchars(plain) > width
  return is_cut and vim.fn.strcharpart(plain, 0, width - 1) .. "…" or plain
end

---@param count integer
---@return string
function M.tokens(count)
  if count < 1000 then
    return tostring(count)
  end
  return (count < 9950 and "%.1fk" or "%.0fk"):format(count / 1000)
end

---@param part integer
---@param whole integer
---@return integer
function M.percent(part, whole)
  return math.floor(100 * part / whole + 0.5)
end

---@param usage { used: integer, size: integer, estimated: boolean }
---@return string
function M.usage(usage)
  local percent = M.percent(usage.used, usage.size)
  return ("%s%d%% %s/%s"):format(usage.estimated and "~" or "", percent, M.tokens(usage.used), M.tokens(usage.size))
end

---@param count integer
---@param noun string
---@return string
function M.count(count, noun)
  return ("%d %s%s"):format(count, noun, count == 1 and "" or "s")
end

---@param seconds number
---@return string
function M.moment(seconds)
  return tostring(os.date("%Y-%m-%d %H:%M", math.floor(seconds)))
end

---@param ranges [integer, integer][]
---@return string
function M.items(ranges)
  return #ranges > 0 and ("items %d-%d"):format(ranges[1][1], ranges[#ranges][2]) or "no items"
end

---@param summarizer string
---@return string
function M.summarizer(summarizer)
  return SUMMARIZERS[summarizer] or ("by %s"):format(M.line(summarizer, 40))
end

---@alias (private) sidecar.Nameable sidecar.Session|sidecar.SessionRow|sidecar.StatusResult

---@param session sidecar.Nameable
---@param width? integer
---@return string
function M.name(session, width)
  return M.line(session.title or session.firstPrompt or session.sessionId or session.id, width or 50)
end

--- With its id, since a fork has the name of its original.
---@param session sidecar.Nameable
---@return string
function M.named(session)
  local id = session.sessionId or session.id
  return (session.title or session.firstPrompt) and ("%s (%s)"):format(M.name(session, 32), id) or id
end

---@param row sidecar.SessionRow|sidecar.StatusResult
---@return string
function M.facts(row)
  local facts = ("%s · %s · %s"):format(
    M.line(row.model.name, 30),
    M.count(row.turns, "turn"),
    M.moment(row.updatedAt)
  )
  return row.agent and M.line(row.agent, 30) .. " · " .. facts or facts
end

--- 128 random bits, in hex.
---@return string
function M.unique()
  return vim.text.hexencode(assert(vim.uv.random(16)))
end

---@param message string
---@param level? "WARN"|"ERROR"
function M.notify(message, level)
  vim.notify("sidecar: " .. message, vim.log.levels[level or "INFO"])
end

return M
