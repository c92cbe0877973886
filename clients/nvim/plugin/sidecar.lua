-- Nothing else is loaded, and no process starts, until a command or a document asks for it.
if vim.g.loaded_sidecar then
  return
end
vim.g.loaded_sidecar = true

if vim.fn.has("nvim-0.11") == 0 then
  return vim.notify("sidecar: Neovim 0.11 or newer is required.", vim.log.levels.ERROR)
end

vim.api.nvim_create_user_command("Sidecar", function(invocation)
  require("sidecar._commands").run(invocation)
end, {
  desc = "Inspect and steer a coding agent's context",
  nargs = "*",
  range = true,
  complete = function(lead, line, position)
    return require("sidecar._commands").complete(lead, line:sub(1, position))
  end,
})

vim.api.nvim_create_autocmd("BufReadCmd", {
  group = vim.api.nvim_create_augroup("sidecar", {}),
  pattern = "sidecar://*",
  nested = true,
  callback = function(event)
    require("sidecar._documents").attach(event.buf)
  end,
})
