-- The editor's half of nvim.py: runs one chunk for each line of JSON on standard input, and stands in for the user.

_G.notices = {}

function vim.notify(message)
  table.insert(notices, message)
end

function vim.ui.select(items, opts, on_choice)
  _G.asked = {
    prompt = opts.prompt,
    labels = vim.tbl_map(opts.format_item or tostring, items),
    answer = function(index)
      _G.asked = nil
      on_choice(items[index], index)
    end,
  }
end

function _G.containing(texts, part)
  return vim.iter(texts):find(function(text)
    return text:find(part, 1, true) ~= nil
  end)
end

function _G.eventually(seconds, condition, ...)
  local arguments, value = { ... }, nil
  vim.wait(seconds * 1000, function()
    value = condition(unpack(arguments))
    return value and true or false
  end, 5)
  return value or error("Timed out. " .. vim.inspect({ arguments = arguments, notices = notices }))
end

local function run(line)
  local request = vim.json.decode(line, { luanil = { array = true } })
  local ok, reply = xpcall(function()
    return vim.json.encode({ ok = true, result = (assert(loadstring(request.code))(unpack(request.arguments))) })
  end, function(problem)
    return debug.traceback(tostring(problem))
  end)
  return ok and reply or vim.json.encode({ error = reply })
end

local unfinished = ""
vim.fn.stdioopen({
  on_stdin = function(channel, lines)
    if #lines == 1 and lines[1] == "" then
      return vim.cmd("qall!")
    end
    lines[1] = unfinished .. lines[1]
    unfinished = table.remove(lines)
    for _, line in ipairs(lines) do
      vim.schedule(function()
        vim.fn.chansend(channel, run(line) .. "\n")
      end)
    end
  end,
})
