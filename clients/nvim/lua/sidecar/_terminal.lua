--- Subcommands that run the `sidecar` program in a terminal, and follow the session that it starts.
local async = require("sidecar._async")
local config = require("sidecar._config")
local discovery = require("sidecar._discovery")
local sidecar = require("sidecar")
local text = require("sidecar._text")

local M = {}

local AGENTS = { "claude", "codex", "gemini", "opencode", "pi", "qwen" }

--- Of the proxy that this editor started, while it runs.
---@type string?
local proxy_url

---@param arguments string[]
---@param mods? table
---@param job? table Options of `jobstart`.
local function start(arguments, mods, job)
  local command, problem = config.command(arguments)
  command = command or async.stop(problem)
  vim.cmd.new({ mods = mods })
  vim.fn.jobstart(command, vim.tbl_extend("force", { term = true }, job or {}))
  vim.cmd("normal! G") -- So that the window scrolls with the output.
  discovery.listen()
end

--- Those that are installed.
---@return string[]
function M.agents()
  return vim.tbl_filter(function(agent)
    return vim.fn.executable(agent) == 1
  end, AGENTS)
end

---@type table<string, fun(call: sidecar.Invocation)>
M.commands = {}

function M.commands.run(call)
  local words = call.words
  if #words == 0 and #M.agents() == 0 then
    async.stop(("None of %s is installed. Name your agent: :Sidecar run {command}"):format(table.concat(AGENTS, ", ")))
  elseif #words == 0 then
    words = { async.select("Run through the sidecar", M.agents(), tostring) }
  end
  local arguments = vim.list_extend({ "run", not vim.startswith(words[1], "-") and "--" or nil }, words)
  start(arguments, call.mods, { on_exit = discovery.forget })
  discovery.expect(discovery.is_here)
  vim.cmd.startinsert()
end

local function copy_url()
  vim.fn.setreg('"', proxy_url)
  if vim.fn.has("clipboard") == 1 then
    vim.fn.setreg("+", proxy_url)
  end
  -- The proxy cannot tell in which folder an agent works.
  discovery.expect(function(row)
    return not (row.workspace or row.forkedFrom)
  end)
  text.notify(("Copied %s. Give it to an agent as its base URL."):format(proxy_url))
end

function M.commands.proxy(call)
  if proxy_url and #call.words == 0 then
    return copy_url()
  end
  local output, url = "\n", nil
  start({ "proxy", unpack(call.words) }, call.mods, {
    on_stdout = function(_, lines)
      if not url then
        output = output .. table.concat(lines, "\n")
        url = output:match("\n(http://%S+)\r?\n")
        proxy_url = url or proxy_url
        return url and copy_url()
      end
    end,
    on_exit = function()
      proxy_url = proxy_url ~= url and proxy_url or nil
      discovery.forget()
    end,
  })
end

function M.commands.import(call)
  assert(sidecar.request("session/list")) -- Connected from the start, so that no session goes unheard.
  start({ "import", unpack(call.words) }, call.mods)
end

function M.commands.demo(call)
  local id = "demo-" .. text.unique():sub(1, 6):lower()
  assert(sidecar.request("session/list")) -- The demo plays on the shared daemon only if that runs.
  start({ "demo", "--keep", id, unpack(call.words) }, call.mods)
  discovery.expect(function(row)
    return row.sessionId == id
  end)
end

return M
