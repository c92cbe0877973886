local M = {}

---@class sidecar.Config
---@field cmd? string[] The program that speaks the protocol on its standard streams.
---@field statusline? boolean Add the usage to 'statusline', provided that it has its default value.

M.cmd = { "sidecar", "connect" }
M.statusline = true

M.INSTALL = "Install it with `pipx install <a checkout of context-sidecar>`, or set `cmd` (:help sidecar-install)."

---@param config sidecar.Config
function M.set(config)
  for name in pairs(config) do
    assert(name == "cmd" or name == "statusline", ("sidecar: there is no option %q"):format(name))
  end
  vim.validate("cmd", config.cmd, function(cmd)
    return vim.islist(cmd) and type(cmd[1]) == "string"
  end, true, "a list of strings")
  vim.validate("statusline", config.statusline, "boolean", true)
  for name, value in pairs(config) do
    M[name] = value
  end
end

--- Says what to do if the program is missing.
---@return string?
function M.problem()
  if vim.fn.executable(M.cmd[1]) == 0 then
    return ("`%s` was not found. %s"):format(M.cmd[1], M.INSTALL)
  end
end

return M
