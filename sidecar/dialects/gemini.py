"""Gemini's `generateContent`, on Google's own API and on Vertex AI."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any, ClassVar

from sidecar.dialects import checks, gemini_parts
from sidecar.dialects.base import Dialect, Setup
from sidecar.dialects.gemini_parts import CALL, RESULT, ROLES, clean_part, parts_of, read_part, role_of
from sidecar.dialects.gemini_turns import render, system_parts
from sidecar.dialects.interface import BadMessage, Edit, Json, Parts, Request
from sidecar.dialects.models import ModelFacts
from sidecar.dialects.spelling import field, key_in
from sidecar.history.items import Call, Item
from sidecar_protocol.common import DialectName


class Gemini(Dialect):
    name: DialectName = "gemini"
    reply_spans_messages = True
    roles_alternate = True
    pairs_by_name = True
    may_end_in_reasoning = True  # A stream's last chunk may hold only a signature, and the SDKs keep it as a message.
    array_field = "contents"
    system_field: str | None = "systemInstruction"
    no_tool_calls: ClassVar[Json] = {"toolConfig": {"functionCallingConfig": {"mode": "NONE"}}}

    def check(self, message: Json) -> None:
        role = message.get("role")
        if not isinstance(role, str | None) or role not in ROLES:
            raise BadMessage("role", "must be one of user, model, system")
        if role == "model" and message.get("parts") is None and "content" not in message:
            return  # As the API answers when the model has said nothing.
        for at, part in checks.objects(message.get("parts"), "parts"):
            _check_part(ROLES[role], part, at)

    def parse(self, message: Json) -> tuple[Item, ...]:
        return tuple(item for part in parts_of(message) for item in read_part(role_of(message), part))

    def clean(self, message: Json) -> Json | None:
        parts = [cleaned for part in parts_of(message) if (cleaned := clean_part(part))]
        if not parts:
            return None
        return message if parts == message["parts"] else message | {"parts": parts}

    def is_tolerated(self, message: Json, model: str) -> bool:
        """Tolerates results behind other parts, and empty text beside others, in which streams often end."""
        parts = [part for part in message.get("parts") or () if part.get("text") != ""]
        return bool(parts) and all(clean_part(part) is part for part in parts)

    def edit(self, message: Json, edits: Mapping[int, Edit]) -> Json | None:
        edited = self.clean(message | {"parts": list(gemini_parts.edit_parts(message, edits))})
        is_notice = edited and edited.get("role") in ("function", "tool") and any(e.remove for e in edits.values())
        return edited | {"role": "user"} if edited and is_notice else edited

    def user_message(self, text: str) -> Json:
        return {"role": "user", "parts": [{"text": text}]}

    def assistant_message(self, text: str) -> Json:
        return {"role": "model", "parts": [{"text": text}]}

    def result_message(self, call: Call, text: str) -> Json:
        result = {"name": call.name, "response": {"output": text}}
        return {"role": "user", "parts": [{RESULT: result if call.id == call.name else {"id": call.id} | result}]}

    def optional_fields(self, message: Json) -> set[str]:
        return gemini_parts.optional_fields(message)

    def without_fields(self, message: Json, names: Collection[str]) -> Json:
        return gemini_parts.without_fields(message, names)

    def render(self, parts: Parts, facts: ModelFacts) -> Request:
        return render(parts, facts)

    def system_text(self, system: Any) -> str:
        parts = checks.objects(system_parts(system), "system.parts")
        for at, part in parts:
            _check_part("system", part, at)
        return "\n".join(item.text for _, part in parts for item in read_part("system", part))

    def given_system(self, rendered: Any, transcript: Iterable[Json]) -> Any:
        leading = takewhile(lambda message: message.get("role") == "system", transcript)
        if not (moved := [part for message in leading for part in parts_of(message)]):
            return rendered
        kept = [part for part in system_parts(rendered) if part not in moved]
        return {"parts": kept} if kept else None

    def setup(self, system: Any, tools: Any, leading: Sequence[Json]) -> Setup:
        listed = tools if isinstance(tools, list) else []
        declared = [field(tool, "functionDeclarations") for tool in listed]
        functions = [function for each in declared if isinstance(each, list) for function in each]
        return super().setup(system, functions, [{"role": "system", "content": each} for each in leading])

    def tool_definition(self, name: str, description: str, schema: Json) -> Json:
        return {"functionDeclarations": [{"name": name, "description": description, "parametersJsonSchema": schema}]}


def _check_part(role: str, part: Json, at: str) -> None:
    if "type" in part:
        raise BadMessage(at + "type", "is not a field of this dialect")
    if part.get("text") is not None:
        checks.check_strings(part, at, "text")
    for kind, home, its_name in ((CALL, "assistant", "model"), (RESULT, "user", "user")):
        key = key_in(part, kind)
        if (body := part.get(key)) is None:
            continue
        if role != home:
            raise BadMessage(at + key, f"can stand only where the role is {its_name}")
        if not isinstance(body, dict):
            raise BadMessage(at + key, "must be an object")
        checks.check_strings(body, f"{at}{key}.", "name", *(["id"] if body.get("id") is not None else []))
        if body.get("parts") is not None:
            checks.objects(body["parts"], f"{at}{key}.parts")
