local M = {}

--- Fires `User Sidecar<name>`, and redraws the status lines, which any event may have changed.
---@param name string
---@param data table
function M.emit(name, data)
  vim.api.nvim_exec_autocmds("User", { pattern = "Sidecar" .. name, data = data, modeline = false })
  vim.cmd.redrawstatus({ bang = true })
end

return M
