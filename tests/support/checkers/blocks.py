"""A request as a flat list of blocks, which is how a prompt cache sees it."""

MARKER_KEYS = ("cache_control", "prompt_cache_breakpoint")
USER_DATA_KEYS = ("input", "input_schema", "parameters")


def unmarked(value):
    if isinstance(value, list):
        return [unmarked(each) for each in value]
    if isinstance(value, dict):
        return {k: v if k in USER_DATA_KEYS else unmarked(v) for k, v in value.items() if k not in MARKER_KEYS}
    return value


def count_markers(value):
    if isinstance(value, list):
        return sum(map(count_markers, value))
    if isinstance(value, dict):
        own = any(value.get(key) is not None for key in MARKER_KEYS)
        return own + sum(count_markers(v) for k, v in value.items() if k not in USER_DATA_KEYS)
    return 0


def listed(content, text_type="text"):
    if isinstance(content, str):
        return [{"type": text_type, "text": content}] if content else []
    return content or []


def flattened(dialect_name, messages):
    """(role, block) pairs without markers. A string and one text block are the same."""
    text_type = "input_text" if dialect_name == "openai-responses" else "text"
    pairs = []
    for message in unmarked(messages):
        role = message.get("role")
        if "parts" in message:
            pairs += [(role, part) for part in message["parts"]]
            continue
        if role in (None, "tool", "function"):
            pairs.append((role, message))
            continue
        role = "system" if role == "developer" else role
        pairs += [(role, {key: message[key]}) for key in ("reasoning_content", "reasoning_details") if message.get(key)]
        for block in listed(message.get("content"), text_type):
            if block.get("type") == "tool_result":
                pairs.append((role, block | {"content": None}))
                pairs += [("tool_result", inner) for inner in listed(block.get("content"))]
            else:
                pairs.append((role, block))
        pairs += [(role, call) for call in message.get("tool_calls") or []]
    return pairs


def extends(dialect_name, before, after):
    """Whether the messages `after` start with the messages `before`, block by block and markers aside."""
    earlier = flattened(dialect_name, before)
    return flattened(dialect_name, after)[: len(earlier)] == earlier
