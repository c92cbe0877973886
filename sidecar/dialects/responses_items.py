"""Reads and edits the items of OpenAI's Responses that are no message: calls, outputs and settings."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from sidecar.dialects.checks import check_strings
from sidecar.dialects.content import (
    as_object,
    as_text,
    edit_content,
    json_text,
    read_content,
    read_unknown,
    read_verbatim,
    without,
)
from sidecar.dialects.interface import BadMessage, Edit, Json
from sidecar.dialects.media import media_of
from sidecar.history.items import UNIQUE, Call, Item

_ARGUMENT_KEYS = ("arguments", "input", "action", "actions", "operation")
_ENVELOPE = ("type", "id", "call_id", "name", "status")
PROGRAM = ("program", "program_output")
"""The provider runs these. The output comes after the results of the calls that the program made."""
_MULTI_AGENT = ("multi_agent_call", "multi_agent_call_output")
"""The provider runs these too, though they name a call."""
_BLANK_SCREEN: Json = {
    "type": "computer_screenshot",
    "image_url": "data:image/png;base64,"
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==",
}
"""A computer call's output must be a picture and has no place for words."""
# Codex answers a local shell call as it would a function's.
_OTHER_OUTPUT = {"local_shell_call": "function_call_output", "tool_search_call": "tool_search_output"}
_REQUIRED: dict[str, tuple[str, type, str]] = {
    "computer_call_output": ("output", dict, "an object"),
    "shell_call_output": ("output", list, "a list"),
    "local_shell_call_output": ("output", str, "a string"),
    "apply_patch_call_output": ("status", str, "a string"),
    "tool_search_output": ("tools", list, "a list"),
}

_STEPS = ("item_reference", "mcp_approval_request", "mcp_approval_response", "compaction_trigger")
_CLOCKS = ("current_time_reminder", "reasoning_deadline")
_LISTS = ("additional_tools", "mcp_list_tools")
_REPORT = re.compile(r"Message Type: (?!NEW_TASK|MESSAGE)")


def check(item: Json) -> None:
    """Checks the types of item whose fields cannot be put right."""
    if item.get("call_id") is not None:
        check_strings(item, "", "call_id")
    if item["type"] in _REQUIRED:
        field, kind, wording = _REQUIRED[item["type"]]
        if not isinstance(item.get(field), kind):
            raise BadMessage(field, f"must be {wording}")
    if item["type"] == "shell_call_output" and not all(isinstance(chunk, dict) for chunk in item["output"]):
        raise BadMessage("output", "must be a list of objects")


def answers_no_call(item: Json) -> bool:
    """Whether it is the output of one of the host's tools, without the id of its call."""
    return item.get("type") in _REQUIRED and item.get("execution") != "server" and not is_paired(item)


def fits(output_type: str, call: Call) -> bool:
    return output_type in (f"{call.wire_type}_output", _OTHER_OUTPUT.get(call.wire_type))


def is_output(item: Json) -> bool:
    return bool(item["type"].endswith("_output"))


def id_key(item: Json) -> str:
    """The field that pairs the item."""
    return "id" if item["type"] == "local_shell_call_output" and "call_id" not in item else "call_id"


def is_paired(item: Json) -> bool:
    """Whether it is a call that the host answers, or such an answer."""
    is_backend = item.get("execution") == "server" or item["type"] in (*PROGRAM, *_MULTI_AGENT)
    return isinstance(item.get(id_key(item)), str) and not is_backend


def read_call(item: Json) -> Item:
    key = _arguments_key(item)
    arguments = as_text(item[key] if key else without(item, *_ENVELOPE))
    name = as_text(item.get("name")) or item["type"].removesuffix("_call")
    # An unknown item that names a call may never get an output, and we could not write one.
    is_async = item.get("async") is True or not item["type"].endswith("_call")
    call = Call(item["call_id"], name, arguments, item["type"], is_async=is_async)
    return Item("assistant", calls=(call,))


def edit_call(item: Json, arguments: str) -> Json:
    key = _arguments_key(item)
    if key is None:
        return item | without(as_object(arguments), *_ENVELOPE)
    if isinstance(item[key], str):
        return item | {key: arguments}
    if isinstance(item[key], dict):
        return item | {key: as_object(arguments)}
    return item | {key: as_object(f'{{"value":{arguments}}}').get("value", item[key])}


def read_output(item: Json) -> Item:
    call_id, output, failed = item[id_key(item)], item.get("output"), item.get("status") == "failed"
    if _is_screenshot(output):
        return read_content("tool_result", [] if output == _BLANK_SCREEN else [output], call_id)
    if chunks := _shell_chunks(item):
        text = "\n".join(as_text(chunk[key]) for chunk in chunks for key in ("stdout", "stderr") if chunk.get(key))
        outcomes = [outcome for chunk in chunks if isinstance(outcome := chunk.get("outcome"), dict)]
        failed = any(each.get("exit_code") or each.get("type") == "timeout" for each in outcomes)
        return Item("tool_result", text, call_id=call_id, failed=failed)
    if clip := _clip_parts(item):
        return read_content("tool_result", clip, call_id)
    if is_content(output) and (output is not None or not without(item, *_ENVELOPE, "output")):
        return read_content("tool_result", output, call_id, failed)
    text, opaque_size = read_unknown(without(item, *_ENVELOPE))
    if item["type"] == "tool_search_output" and item["tools"]:  # The tools stay loaded while the request holds it.
        return Item("tool_result", text, call_id=call_id, opaque_size=opaque_size, verbatim=True, subject=text)
    return Item("tool_result", text, call_id=call_id, failed=failed, opaque_size=opaque_size)


def edit_output(item: Json, edit: Edit) -> Json:
    output = item.get("output")
    if _is_screenshot(output):
        return item | {"output": _BLANK_SCREEN} if edit.evict else item
    if chunks := _shell_chunks(item):
        if edit.text is None:
            return item
        texts = [edit.text, *[""] * (len(chunks) - 1)]
        emptied = [chunk | {"stdout": text, "stderr": ""} for chunk, text in zip(chunks, texts, strict=True)]
        return item | {"output": emptied}
    if item["type"] == "tool_search_output":
        return item if edit.text is None else item | {"tools": []}
    if edit.text is None and not edit.evict:
        return item
    if _clip_parts(item):
        return item | {"output": edit.text} if edit.text is not None else _without_media(item, edit.evict or {})
    if is_content(output):
        return item | {"output": edit_content(output, edit, "input_text")}
    return item if edit.text is None else item | {"output": edit.text}


def output_for(call: Call, text: str, *, succeeded: bool = False) -> Json:
    kind = call.wire_type or "function_call"
    item: Json = {"type": f"{kind}_output", "call_id": call.id, "output": text}
    match kind:
        case "computer_call":
            return item | {"output": _BLANK_SCREEN}
        case "shell_call" if succeeded:
            return item | {"output": [{"stdout": text, "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}]}
        case "shell_call":
            return item | {"output": [{"stdout": "", "stderr": text, "outcome": {"type": "timeout"}}]}
        case "local_shell_call":
            return {"type": item["type"], "id": call.id, "output": json_text({"output": text})}
        case "apply_patch_call":
            return item | {"status": "completed" if succeeded else "failed"}
        case "video_read_call":
            return item | {"execution": "client", "status": "completed"}
        case "clock_call":
            return item | {"id": call.id}
        case "tool_search_call":
            return {"type": "tool_search_output", "call_id": call.id, "execution": "client", "tools": []}
    return item


def is_content(output: Any) -> bool:
    if not isinstance(output, list):
        return output is None or isinstance(output, str)
    return all(
        isinstance(part, dict) and isinstance(part.get("type"), str) and isinstance(part.get("text", ""), str)
        for part in output
    )


def _arguments_key(item: Json) -> str | None:
    return next((key for key in _ARGUMENT_KEYS if item.get(key) is not None), None)


def _is_screenshot(output: Any) -> bool:
    return isinstance(output, dict) and media_of(output) is not None


def _clip_parts(item: Json) -> list[Json]:
    """The frames and then the sound of a video that was read, as parts of a message."""
    output = item.get("output")
    if item["type"] != "video_read_call_output" or not isinstance(output, dict):
        return []
    frames, audio = output.get("frames"), output.get("audio")
    parts = [(frame, "input_image") for frame in (frames if isinstance(frames, list) else [])]
    return [part | {"type": kind} for part, kind in (*parts, (audio, "input_audio")) if isinstance(part, dict)]


def _without_media(item: Json, notes: Mapping[int, str]) -> Json:
    """Takes frames or the sound out of a clip. It has no place for words, so a note stands only for the last."""
    kept = [part for at, part in enumerate(_clip_parts(item)) if at not in notes]
    if not kept:
        return item | {"output": next(iter(notes.values()))}
    frames = [without(part, "type") for part in kept if part["type"] == "input_image"]
    gone = ("frames",) if kept[-1]["type"] == "input_audio" else ("frames", "audio")
    return item | {"output": without(item["output"], *gone) | ({"frames": frames} if frames else {})}


def _shell_chunks(item: Json) -> list[Json]:
    output = item.get("output")
    if item["type"] == "shell_call_output" and isinstance(output, list) and all(isinstance(c, dict) for c in output):
        return output
    return []


def read_lone(kind: str, item: Json) -> Item:
    """Reads an item of type `kind`. What is not plainly a step of the conversation stays in force."""
    if kind == "agent_message":
        return _agent_message(item)
    call_id = item.get("call_id") if kind in PROGRAM else None
    if isinstance(call_id, str) and not is_output(item):
        return Item("backend_tool_call", calls=(Call(call_id, "program", as_text(item.get("code")), "program"),))
    if kind in (*_STEPS, *PROGRAM) or (kind.endswith(("_call", "_call_output")) and kind != "tool_search_call"):
        text, opaque_size = read_unknown(item)
        return Item("backend_tool_call", text, call_id=as_text(call_id) or None, opaque_size=opaque_size)
    is_hosts = item.get("role") in ("system", "developer", "user")
    return read_verbatim("system" if is_hosts else "backend_tool_call", item, _subject(kind, item))


def _agent_message(item: Json) -> Item:
    """Reads another agent's message: a task stays in force, and a subagent's report is a step."""
    content = item.get("content")
    read = read_content("user", content) if is_content(content) else read_verbatim("user", item)
    is_from_below = as_text(item.get("author")).startswith(f"{item.get('recipient')}/")
    return replace(read, verbatim=True, subject=None if is_from_below or _REPORT.match(read.text) else UNIQUE)


def _subject(kind: str, item: Json) -> str:
    if kind in _CLOCKS:
        return kind
    if kind in _LISTS:
        return read_unknown(without(item, "id"))[0]
    if kind == "configuration_update" and not item.get("tools"):  # Changes of tools add up.
        return " ".join(sorted(_paths(without(item, "id"), kind)))
    return UNIQUE


def _paths(value: Any, path: str, depth: int = 2) -> Iterator[str]:
    """The names of the settings in an update."""
    if depth and isinstance(value, dict):
        for key, each in value.items():
            yield from _paths(each, f"{path}.{key}", depth - 1)
    else:
        yield path
