--- The keys of documents and views. Most run a subcommand on the line under the cursor.
local documents = require("sidecar._documents")
local sources = require("sidecar._sources")
local text = require("sidecar._text")

local M = {}

---@param line string
local function run(line)
  require("sidecar._commands").run({ args = line, range = 0 }, documents.target().session)
end

---@param number integer
local function toggle(number)
  local memo = assert(documents.current()).memo
  memo.unfolded[number] = not memo.shown[number]
  documents.load(vim.api.nvim_get_current_buf())
end

local function open()
  local target = documents.target()
  local link = vim.api.nvim_get_current_line():match("<(sidecar://[%w./_-]+)>")
  if target.session then
    run("open " .. target.session)
    documents.show(sources.uri(target.session, "context"))
  elseif target.command then
    run(target.command)
  elseif link and vim.startswith(link, sources.uri(vim.b.sidecar_session, "")) then -- Stored text can hold any link.
    documents.show(link)
  elseif target.item then
    documents.show(sources.uri(vim.b.sidecar_session, ("item/%d.md"):format(target.item)))
  elseif target.compaction then
    toggle(target.compaction.number)
  end
end

---@param direction "Earlier"|"Later"
---@param motion string Leaves the cursor next to the page that was left.
---@return function
local function turn_page(direction, motion)
  return function()
    local uri = assert(documents.current()).structure.links[direction]
    if not uri then
      return text.notify(("There is no %s page."):format(direction:lower()))
    end
    documents.show(uri, nil, function()
      vim.cmd("normal! " .. motion)
    end)
  end
end

--- Runs a subcommand, if the line under the cursor has one of these.
---@param name string
---@param ... string Fields of a target.
---@return function
local function on_target(name, ...)
  local fields = { ... }
  return function()
    local target = documents.target()
    if vim.iter(fields):any(function(field)
      return target[field] ~= nil
    end) then
      run(name)
    end
  end
end

local function pin()
  on_target(documents.target().pin and "unpin" or "pin", "item", "pin")()
end

local function segment()
  local compaction = documents.target().compaction
  if compaction and compaction.byAgent then
    local items = text.items(compaction.sourceIds)
    return text.notify(("The agent compacted by itself, which leaves no segment. The transcript has %s."):format(items))
  end
  run("segment " .. (compaction and compaction.segment or ""))
end

local EVERYWHERE = {
  { "<CR>", open, "Open" },
  { "g?", "<Cmd>help sidecar-keys<CR>", "Help" },
}
local IN_A_SESSION = {
  { "K", on_target("explain", "item"), "Why the item is where it is" },
  { "p", pin, "Pin or unpin" },
  { "D", on_target("drop", "item"), "Drop from the request" },
  { "s", segment, "Open a segment" },
  { "[p", turn_page("Earlier", "Gzb"), "Earlier page" },
  { "]p", turn_page("Later", "gg"), "Later page" },
}
local IN_THE_LIST = {
  { "r", on_target("rename", "session"), "Rename" },
  { "D", on_target("delete", "session"), "Delete" },
}

---@param buffer integer
function M.set(buffer)
  local keys = vim.list_extend({ unpack(EVERYWHERE) }, vim.b[buffer].sidecar_session and IN_A_SESSION or IN_THE_LIST)
  if vim.bo[buffer].filetype == "sidecar" then
    table.insert(keys, { "q", "<Cmd>bdelete<CR>", "Close" })
  end
  for _, key in ipairs(keys) do
    vim.keymap.set("n", key[1], key[2], { buffer = buffer, nowait = true, desc = "Sidecar: " .. key[3] })
  end
end

return M
