local config = require("sidecar._config")
local sessions = require("sidecar._sessions")
local text = require("sidecar._text")

local M = {}

-- In the current window only: it is the same in all, and would crowd out their names.
local COMPONENT = "%{% win_getid() == g:actual_curwin ? v:lua.require'sidecar'.statusline() .. '  ' : '' %}"
-- What an empty 'statusline', the default before Neovim 0.12, looks like.
local PLAIN = "%<%f %h%w%m%r %=%-14.(%l,%c%V%) %P"
local TROUBLE =
  { connecting = "connecting…", reconnecting = "reconnecting…", unavailable = "offline", stopped = "stopped" }

---@return string
function M.render()
  local session = sessions.followed[sessions.in_view()]
  if not session then
    return ""
  end
  local usage = session.usage
  local parts = { (session._is_fork and "fork: " or "") .. text.name(session, 24) }
  table.insert(parts, usage and text.usage(usage))
  table.insert(parts, TROUBLE[session._connection.state] or text.WORK[usage and usage.compacting])
  return (table.concat(parts, " · "):gsub("%%", "%%%%"))
end

--- Leaves alone a status line that the user or another plugin has set.
function M.install()
  local default = vim.api.nvim_get_option_info2("statusline", {}).default --[[@as string]]
  if config.statusline and vim.go.statusline == default then
    local left, right = (default:find("%%=") and default or PLAIN):match("^(.-%%=)(.*)$")
    vim.go.statusline = left .. COMPONENT .. right
  end
end

return M
