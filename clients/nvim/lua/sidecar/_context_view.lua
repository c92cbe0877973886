--- The pages of `:Sidecar context` and `:Sidecar status`. They lay out the daemon's figures, and compute none.
local Page = require("sidecar._page")
local highlights = require("sidecar._highlights")
local text = require("sidecar._text")

local M = {}

local dim = Page.dim

local BAR_CELLS = 64
local LISTED_SHARES = 8
local NAME_WIDTH = 120
local FATES = {
  { key = "kept", label = "Kept word for word", group = "SidecarKept" },
  { key = "mentioned", label = "Mentioned", group = "SidecarMentioned" },
  { key = "left", label = "Left, for recall to find", group = "SidecarLeft" },
}

---@param tokens integer
---@param whole integer
---@return string
local function figures(tokens, whole)
  return ("%6s %3d%%  "):format(text.tokens(tokens), text.percent(tokens, whole))
end

---@param page sidecar.Page
---@param status sidecar.StatusResult
local function header(page, status)
  page:add({ { text.name(status), "SidecarHeading" }, dim("  " .. status.sessionId) })
  page:add({ dim(text.facts(status)) })
end

---@param page sidecar.Page
---@param usage sidecar.Usage
---@param by_kind table<string, integer>
---@param trigger? integer
local function bar(page, usage, by_kind, trigger)
  local function cells(tokens)
    return math.floor(BAR_CELLS * tokens / math.max(usage.size, usage.used) + 0.5)
  end
  local chunks, sum = {}, 0
  for _, kind in ipairs(highlights.KINDS) do
    local from = cells(sum)
    sum = sum + (by_kind[kind.key] or 0)
    table.insert(chunks, { ("█"):rep(cells(sum) - from), kind.group })
  end
  table.insert(chunks, { ("░"):rep(BAR_CELLS - cells(sum)), "SidecarFree" })
  page:add(chunks)
  if trigger then
    local label, before = "compacts at " .. text.tokens(trigger), math.max(0, cells(trigger) - 1)
    local mark = before > #label and (" "):rep(before - #label - 1) .. label .. " ▲"
      or (" "):rep(before) .. "▲ " .. label
    page:add({ { mark, "SidecarTrigger" } })
  end
end

---@param page sidecar.Page
---@param status sidecar.StatusResult
---@param trigger? integer
local function window(page, status, trigger)
  local work = status.compacting and " · " .. (text.WORK[status.compacting.status] or "") or ""
  page:heading("Window · " .. text.usage(status.usage) .. work)
  bar(page, status.usage, status.byKind, trigger)
  for _, kind in ipairs(highlights.KINDS) do
    if status.byKind[kind.key] then
      page:add({ { "■", kind.group }, figures(status.byKind[kind.key], status.usage.size), kind.label })
    end
  end
end

---@param page sidecar.Page
---@param title string
---@param rows sidecar.Share[]
---@param size integer
local function shares(page, title, rows, size)
  if #rows > 0 then
    page:heading(title)
  end
  for _, share in ipairs(vim.list_slice(rows, 1, LISTED_SHARES)) do
    local ids, is_item = share.itemIds, share.kind ~= "file" and share.kind ~= "command"
    local pin = is_item and share.pinned and { text = share.name, tokens = share.tokens, itemId = ids[1] } or nil
    page:add({
      is_item and { "■", highlights.of_kind(share.kind) } or " ",
      figures(share.tokens, size),
      dim(("%-9s "):format(is_item and "item " .. ids[1] or text.count(#ids, "item"))),
      { share.pinned and "pinned " or "", "SidecarPinned" },
      text.line(share.name, NAME_WIDTH),
    }, { item = ids[1], items = ids, pin = pin })
  end
end

---@param page sidecar.Page
---@param status sidecar.StatusResult
local function pins(page, status)
  if #status.pins > 0 then
    page:heading("Pins")
  end
  for _, pin in ipairs(status.pins) do
    local origin = dim(("%-9s "):format(pin.itemId and "item " .. pin.itemId or "text"))
    local chunks = { " ", figures(pin.tokens, status.usage.size), origin, text.line(pin.text, NAME_WIDTH) }
    page:add(chunks, { item = pin.itemId, pin = pin })
  end
end

---@param page sidecar.Page
---@param handover sidecar.HandoverResult
local function memories(page, handover)
  local target = { compaction = handover.compaction }
  for _, fate in ipairs(FATES) do
    local found = vim.tbl_filter(function(memory)
      return memory.fate == fate.key
    end, handover.memories)
    if #found > 0 then
      page:add({ "    ", { fate.label, fate.group } }, target)
    end
    for _, memory in ipairs(found) do
      local chunks = { dim(("      %-12s"):format(memory.kind)), text.line(memory.text, NAME_WIDTH) }
      page:add(chunks, { item = memory.itemId, compaction = handover.compaction })
    end
    if (handover.omitted[fate.key] or 0) > 0 then
      page:add({ dim(("      and %d more"):format(handover.omitted[fate.key])) }, target)
    end
  end
  if #handover.memories == 0 then
    page:add({ dim("    It covered no instruction, decision or file.") }, target)
  end
end

---@param page sidecar.Page
---@param row sidecar.CompactionRow
---@param handover? sidecar.HandoverResult
local function compaction(page, row, handover)
  local target = { compaction = row }
  page:add({
    { handover and "▾ " or "▸ ", "SidecarKey" },
    ("%d  %s → %s  %s, %s"):format(
      row.number,
      text.tokens(row.before),
      text.tokens(row.after),
      row.trigger,
      text.summarizer(row.summarizer)
    ),
    dim(("  %s · %s"):format(text.items(row.sourceIds), text.moment(row.time))),
  }, target)
  page:add({ dim("    " .. text.line(row.reason, 400)) }, target)
  if handover then
    memories(page, handover)
  end
end

---@param status sidecar.StatusResult
---@param overview sidecar.OverviewResult
---@param compactions sidecar.CompactionRow[]
---@param handovers table<integer, sidecar.HandoverResult> Of those that are unfolded.
---@return sidecar.Page
function M.context(status, overview, compactions, handovers)
  local page = Page.new()
  header(page, status)
  page:legend({
    { "<CR>", "open" },
    { "K", "why" },
    { "p", "pin" },
    { "D", "drop" },
    { "s", "segment" },
    { "q", "close" },
  })
  window(page, status, overview.trigger)
  shares(page, "Largest items", overview.items, status.usage.size)
  shares(page, "Files", overview.files, status.usage.size)
  shares(page, "Commands", overview.commands, status.usage.size)
  pins(page, status)
  page:heading(#compactions > 0 and "Compactions" or "Nothing has been compacted yet")
  for row in vim.iter(compactions):rev() do
    compaction(page, row, handovers[row.number])
  end
  return page
end

---@param status sidecar.StatusResult
---@return sidecar.Page
function M.status(status)
  local page = Page.new()
  header(page, status)
  page:add({})
  local history = { text.count(status.items, "item"), text.count(status.compactions, "compaction") }
  for _, field in ipairs({
    { "History", table.concat(history, ", ") },
    { "Format", status.dialect },
    { "Workspace", status.workspace },
    { "Fork of", status.forkedFrom },
    { "Started by", status.parentId },
    { "Turn", status.turnHeld and "held by a window" or nil },
  }) do
    if field[2] then
      page:add({ dim(("%-12s"):format(field[1])), text.line(field[2], 300) })
    end
  end
  window(page, status)
  local tools = vim.tbl_keys(status.byTool)
  table.sort(tools, function(a, b)
    return status.byTool[a] > status.byTool[b]
  end)
  if #tools > 0 then
    page:heading("Results by tool")
  end
  for _, tool in ipairs(tools) do
    page:add({ " ", figures(status.byTool[tool], status.usage.size), text.line(tool, NAME_WIDTH) })
  end
  pins(page, status)
  page:add({})
  page:add({ { ":Sidecar context", "SidecarKey" }, dim(" has the largest items and the compactions.") }, {
    command = "context",
  })
  return page
end

local PLACES = {
  request = "is in the request",
  shortened = "is in the request, shortened",
  summary = "has left the request, and a summary stands for it",
  dropped = "was dropped from the request",
  rewound = "is not on this branch, after a rewind or an edit",
}

--- Why an item is where it is.
---@param found sidecar.ExplainResult
---@return string[]
function M.explanation(found)
  local tokens, is_whole = text.tokens(found.tokens), found.place == "request" and #found.steps == 0
  local lines = {
    ("Item %d %s."):format(found.itemId, PLACES[found.place] or found.place),
    is_whole and ("Nothing has cut its %s tokens."):format(tokens)
      or ("It had %s tokens, and takes %s now."):format(tokens, text.tokens(found.tokensNow)),
    found.pinned and "It is pinned, so every request holds its text." or nil,
  }
  vim.list_extend(lines, { "", ("%s  appended in turn %d"):format(text.moment(found.time), found.turn) })
  for _, step in ipairs(found.steps) do
    local what = step.trigger and step.trigger .. " compaction" or step.strategy
    local by = step.summary and ", " .. text.summarizer(step.summary.summarizer) or ""
    table.insert(lines, ("%s  %s%s: %s"):format(text.moment(step.time), what, by, text.line(step.reason, 400)))
  end
  vim.list_extend(lines, { "", "The original: " .. text.line(found.excerpt, 300) })
  table.insert(lines, found.shown and "The model sees: " .. text.line(found.shown, 300))
  return lines
end

return M
