--- The highlight groups. A colour scheme or the user may set any of them.
local M = {}

--- What fills a window, from what stays longest to what goes first. The colours suit light and dark backgrounds.
M.KINDS = {
  { key = "system", label = "system text", group = "SidecarSystem", fg = "#8a8f98", ctermfg = 245 },
  { key = "tools", label = "tool definitions", group = "SidecarTools", fg = "#a5785f", ctermfg = 137 },
  {
    key = "instructions",
    label = "project instructions",
    group = "SidecarInstructions",
    fg = "#d4679f",
    ctermfg = 169,
  },
  { key = "summary", label = "summaries", group = "SidecarSummary", fg = "#9a6fd0", ctermfg = 98 },
  { key = "ledger", label = "kept word for word", group = "SidecarLedger", fg = "#2aa5a0", ctermfg = 37 },
  { key = "user", label = "user messages", group = "SidecarUser", fg = "#4d9e45", ctermfg = 71 },
  { key = "assistant", label = "replies and calls", group = "SidecarAssistant", fg = "#e07b25", ctermfg = 172 },
  { key = "reasoning", label = "reasoning", group = "SidecarReasoning", fg = "#b89b1e", ctermfg = 142 },
  { key = "backend_tool_call", label = "provider's tools", group = "SidecarBackend", fg = "#d9544f", ctermfg = 167 },
  { key = "tool_result", label = "tool results", group = "SidecarToolResult", fg = "#4487d0", ctermfg = 68 },
}

local LINKS = {
  SidecarHeading = "Title",
  SidecarDim = "Comment",
  SidecarKey = "Special",
  SidecarFree = "NonText",
  SidecarTrigger = "DiagnosticError",
  SidecarPinned = "DiagnosticInfo",
  SidecarKept = "DiagnosticOk",
  SidecarMentioned = "DiagnosticInfo",
  SidecarLeft = "DiagnosticWarn",
}

---@param key string
---@return string
function M.of_kind(key)
  local kind = vim.iter(M.KINDS):find(function(each)
    return each.key == key
  end)
  return kind and kind.group or "SidecarDim"
end

local function define()
  for _, kind in ipairs(M.KINDS) do
    vim.api.nvim_set_hl(0, kind.group, { fg = kind.fg, ctermfg = kind.ctermfg, default = true })
  end
  for group, link in pairs(LINKS) do
    vim.api.nvim_set_hl(0, group, { link = link, default = true })
  end
end

define()
vim.api.nvim_create_autocmd("ColorScheme", {
  group = vim.api.nvim_create_augroup("sidecar.highlights", {}),
  callback = define,
})

return M
