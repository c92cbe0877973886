--- Words for people. Text from a conversation goes through `line` before it is shown outside a document.
local M = {}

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

---@param usage { used: integer, size: integer, estimated: boolean }
---@return string
function M.usage(usage)
  local percent = math.floor(100 * usage.used / usage.size + 0.5)
  return ("%s%d%% %s/%s"):format(usage.estimated and "~" or "", percent, M.tokens(usage.used), M.tokens(usage.size))
end

---@param count integer
---@param noun string
---@return string
function M.count(count, noun)
  return ("%d %s%s"):format(count, noun, count == 1 and "" or "s")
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
