"""The rules of Gemini's generateContent, in its words where they are known."""

import re

_DATA = ("text", "inlineData", "fileData", "functionCall", "functionResponse")
_NO_DATA = ("thought", "thoughtSignature", "partMetadata", "mediaResolution", "videoMetadata")
_OPEN = ("args", "response")


def camel(value):
    """A message as the API reads it: it takes both spellings of a field, and null for none."""
    if isinstance(value, list):
        return list(map(camel, value))
    if not isinstance(value, dict):
        return value
    return {
        re.sub(r"_([a-z])", lambda found: found[1].upper(), key): each if key in _OPEN else camel(each)
        for key, each in value.items()
        if each is not None
    }


def _joined(messages):
    """Neighbouring model messages are one turn. The SDKs' chats keep each chunk of a stream as a message."""
    turns = []
    for message in camel(messages):
        if turns and turns[-1].get("role") == message.get("role") == "model" and message.get("parts"):
            turns[-1] = turns[-1] | {"parts": [*turns[-1].get("parts", ()), *message["parts"]]}
        else:
            turns.append(message)
    return turns


def check(messages, system, tools, strict_roles):
    assert messages, "no messages: contents is not specified"
    parts = system["parts"] if isinstance(system, dict) else []
    assert all(part.get("text") for part in parts), "systemInstruction holds more than text"
    waiting, previous = [], None
    for index, message in enumerate(camel(messages) if strict_roles else _joined(messages)):
        at, role = f"contents[{index}]", message.get("role", "user")
        assert role in ("user", "model"), f"{at}: unknown role. Please use a valid role: user, model."
        assert message.get("parts"), f"{at}.parts: content is missing. contents.parts must not be empty."
        check_parts(at, role, message["parts"])
        calls, results = (bodies(message, kind) for kind in ("functionCall", "functionResponse"))
        assert waiting or not results, f"{at}: result without a call. A function response turn follows a call turn."
        assert len(results) == len(waiting), f"{at}: call without a result. The numbers of parts must be equal."
        for call, result in zip(waiting, results, strict=True):
            assert call["name"] == result["name"], f"{at}: results in another order than their calls"
            assert len({call.get("id"), result.get("id")} - {None}) < 2, f"{at}: result without a call of its id"
        assert not calls or previous == "user", f"{at}: a function call turn comes immediately after a user turn"
        assert not strict_roles or role != (previous or "model"), f"{at}: roles must alternate"
        waiting, previous = calls, role
    assert not waiting, f"call without a result: {waiting}"


def bodies(message, kind):
    return [part[kind] for part in message["parts"] if kind in part]


def check_parts(at, role, parts):
    assert any(part.get("text") != "" or "thoughtSignature" in part for part in parts), f"{at}: empty text parameter"
    for index, part in enumerate(parts):
        here = f"{at}.parts[{index}]"
        assert "type" not in part, f"{here}: part of another dialect"
        assert part.keys() - _NO_DATA, f"{here}.data: required oneof field 'data' must have one initialized field"
        assert sum(key in part for key in _DATA) <= 1, f"{here}: oneof field 'data' is already set"
        if "functionCall" in part:
            assert role == "model" and part["functionCall"].get("name"), f"{here}.function_call: misplaced or nameless"
            assert isinstance(part["functionCall"].get("args", {}), dict), f"{here}.function_call.args: no object"
        if "functionResponse" in part:
            result = part["functionResponse"]
            assert role == "user" and result.get("name"), f"{here}.function_response: misplaced or nameless"
            assert isinstance(result.get("response"), dict), f"{here}.function_response.response: no object"
            assert all("text" not in each for each in result.get("parts", ())), f"{here}: text among a result's parts"


def check_signatures(messages):
    """From Gemini 3 on, the first call of each step since the user last spoke is signed."""
    for index, message in reversed(list(enumerate(_joined(messages)))):
        if message.get("role") != "model" and not bodies(message, "functionResponse"):
            return
        first = next((part for part in message["parts"] if "functionCall" in part), None)
        problem = f"contents[{index}]: Function call is missing a thought_signature in functionCall parts."
        assert not first or first.get("thoughtSignature"), problem
