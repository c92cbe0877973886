--- `:checkhealth sidecar`.
local config = require("sidecar._config")
local sessions = require("sidecar._sessions")
local sidecar = require("sidecar")
local text = require("sidecar._text")

local M = {}

local WAIT_MS = 15000

function M.check()
  vim.health.start("sidecar")
  local command, problem = config.command()
  if not command then
    return vim.health.error(problem --[[@as string]])
  end
  vim.health.ok("The program is " .. command[1])

  local failure, list
  sidecar.request("session/list", {}, function(err, result)
    failure, list = err, result
  end)
  vim.wait(WAIT_MS, function()
    return (failure or list) ~= nil
  end)
  if not list then
    return vim.health.error(failure and failure.message or "The daemon does not answer.", "See daemon.log in its home.")
  end
  local client = vim.lsp.get_clients({ name = "sidecar" })[1]
  vim.health.ok(("The daemon answers, version %s"):format(vim.tbl_get(client, "server_info", "version")))
  for _, broken in ipairs(list.unreadable or {}) do
    vim.health.warn(("Session %s cannot be read: %s"):format(broken.sessionId, broken.problem))
  end

  for id, session in vim.spairs(sessions.followed) do
    vim.health.info(("Following %s: %s"):format(id, session.usage and text.usage(session.usage) or "no usage yet"))
  end
end

return M
