local M = {}

---@class sidecar.Config
---@field cmd? string[] The program that speaks the protocol on its standard streams.
---@field statusline? boolean Add the usage to 'statusline', provided that it has its default value.
---@field follow? boolean Follow a session that becomes active in this folder, if none is followed.

M.cmd = { "sidecar", "connect" }
M.statusline = true
M.follow = true

M.INSTALL = "Install it with `pipx install <a checkout of context-sidecar>`, or set `cmd` (:help sidecar-install)."

---@param config sidecar.Config
function M.set(config)
  for name in pairs(config) do
    assert(name == "cmd" or name == "statusline" or name == "follow", ("sidecar: there is no option %q"):format(name))
  end
  vim.validate("cmd", config.cmd, function(cmd)
    return vim.islist(cmd) and type(cmd[1]) == "string"
  end, true, "a list of strings")
  vim.validate("statusline", config.statusline, "boolean", true)
  vim.validate("follow", config.follow, "boolean", true)
  for name, value in pairs(config) do
    M[name] = value
  end
end

--- The program's whole path, with the `.exe` or `.cmd` that Windows needs to start it. A bare name is tried in each
--- folder of the PATH, since Windows would look in the current folder first, which may be anyone's checkout.
---@return string?
function M.program()
  local name, places = M.cmd[1], {}
  for folder in vim.gsplit(vim.env.PATH or "", vim.fn.has("win32") == 1 and ";" or ":") do
    if vim.fn.isabsolutepath(folder) == 1 then
      table.insert(places, vim.fs.joinpath(folder, name))
    end
  end
  return vim.iter(vim.fs.basename(name) == name and places or { name }):map(vim.fn.exepath):find(function(path)
    return path ~= ""
  end)
end

--- `cmd` as it can be started, or else why it cannot.
---@param arguments? string[] In place of its last word, `connect`.
---@return string[]?, string?
function M.command(arguments)
  local command = { M.program(), unpack(M.cmd, 2) }
  if not command[1] then
    return nil, ("`%s` was not found. %s"):format(M.cmd[1], M.INSTALL)
  elseif arguments and table.remove(command) ~= "connect" then
    return nil, "`cmd` does not end with `connect`, so it is not known how to run the program."
  end
  return vim.list_extend(command, arguments or {})
end

return M
