"""Holds a request's body to the types of the provider's official SDK.

The SDKs describe requests as TypedDicts and check nothing. This walks those types as far as a body needs them:
pydantic would build all of them first, and would let an `Iterable` pass unread.
"""

import json
from collections.abc import Iterable, Mapping
from functools import cache
from importlib import import_module
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Required, Union, get_args, get_origin

import pydantic
from typing_extensions import get_type_hints, is_typeddict

from tests.support.places import ON_WINDOWS


class Api(NamedTuple):
    module: str
    body: str
    also_required: tuple = ()
    also_taken: tuple = ()
    """Fields of the body that real agents send, and that the SDK does not list."""
    headers: tuple = ()
    """Arguments that the SDK sends as headers."""
    is_lenient: bool = False
    """Whether the server takes null for an absent field, and unknown fields below the top."""


# The beta types include the others. Claude Code and Codex use them.
APIS = {
    "anthropic": Api(
        "anthropic.types.beta.message_create_params",
        "MessageCreateParamsBase",
        also_taken=("temperature", "top_p", "top_k"),
        headers=("betas", "user_profile_id", "workspace_id"),
    ),
    "openai-chat": Api("openai.types.chat.completion_create_params", "CompletionCreateParamsBase", is_lenient=True),
    "openai-responses": Api(
        "openai.types.beta.response_create_params",
        "ResponseCreateParamsBase",
        also_required=("model", "input"),  # Optional only beside a stored prompt.
        also_taken=("client_metadata",),
        headers=("betas",),
        is_lenient=True,
    ),
    "gemini": Api("google.genai.types", "GenerateContentConfig"),
}
# Gemini's SDK takes one flat `config`. It sends these fields at the top of the body, and the others nested.
_GEMINI_TOP = ("tools", "tool_config", "safety_settings", "cached_content", "labels", "service_tier")
# The SDK reuses the types of replies for requests. Codex and OpenAI's own examples leave these fields out.
OPTIONAL = {
    "ResponseOutputMessageParam": {"id", "status", "type"},
    "ResponseOutputTextParam": {"annotations", "logprobs"},
    "ResponseReasoningItemParam": {"id"},
    "ResponseInputImageParam": {"detail"},
    "FunctionToolParam": {"strict"},
}


class Fault(NamedTuple):
    path: tuple
    problem: str


def check(dialect_name, body, extra_fields=()):
    assert isinstance(body, dict), "the body is no object"
    if ON_WINDOWS:  # Under Wine, importing the SDKs would take longer than the tests.
        return
    body = _without(body, extra_fields) if extra_fields else body
    if dialect_name == "gemini":
        _check_gemini(body)
    else:
        _check_typed_dict(APIS[dialect_name], body)


def _check_typed_dict(api, body):
    shape = getattr(import_module(api.module), api.body)
    known = {"stream", *_fields(shape), *api.also_taken} - set(api.headers)
    assert not (unknown := sorted(body.keys() - known)), f"{unknown[0]}: unknown field"
    for name in api.also_required:
        assert body.get(name) is not None, f"{name}: is required"
    fault = _fault({name: body[name] for name in body if name in _fields(shape)}, shape, api.is_lenient, ())
    assert not fault, f"{'.'.join(map(str, fault.path))}: {fault.problem}"


def _check_gemini(body):
    try:
        _gemini_body().model_validate_json(json.dumps(body))
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        problem = {"extra_forbidden": "unknown field", "missing": "is required"}.get(first["type"], first["msg"])
        raise AssertionError(f"{'.'.join(map(str, first['loc']))}: {problem}") from None


@cache
def _gemini_body():
    """This SDK has pydantic models, which forbid unknown fields, but none for a whole body."""
    types = import_module(APIS["gemini"].module)
    config = getattr(types, APIS["gemini"].body)
    hints = {name: config.model_fields[name].annotation for name in _GEMINI_TOP}
    hints |= {"tools": list[types.Tool], "system_instruction": types.Content}
    hints |= {"generation_config": types.GenerationConfig}
    optional = {name: (hint, None) for name, hint in hints.items()}
    return pydantic.create_model("Body", __base__=config.__base__, contents=(list[types.Content], ...), **optional)


def _without(value, names):
    if isinstance(value, dict):
        return {name: _without(each, names) for name, each in value.items() if name not in names}
    return [_without(each, names) for each in value] if isinstance(value, list) else value


@cache
def _fields(shape):
    """Each field's type, and whether it is required."""
    optional = OPTIONAL.get(shape.__name__.removeprefix("Beta"), ())
    marked = get_type_hints(shape, include_extras=True)
    return {
        name: (hint, _is_required(marked[name]) and name not in optional)
        for name, hint in get_type_hints(shape).items()
    }


def _is_required(hint):
    return _is_required(get_args(hint)[0]) if get_origin(hint) is Annotated else get_origin(hint) is Required


def _fault(value, hint, is_lenient, path):
    """The first way in which `value` is not of the type `hint`, or None."""
    kind, arguments = get_origin(hint) or hint, get_args(hint)
    if hint in (object, Any):
        return None
    if kind in (Union, UnionType):
        return _union_fault(value, arguments, is_lenient, path)
    if kind is Literal:
        return None if value in arguments else Fault(path, f"must be one of {arguments}")
    if not _has_json_type(value, kind):
        return Fault(path, f"has the wrong type, {type(value).__name__}")
    if is_typeddict(kind):
        return _object_fault(value, _fields(kind), is_lenient, path)
    if not (arguments and isinstance(value, dict | list)):
        return None
    members = value.items() if isinstance(value, dict) else enumerate(value)
    return _first(_fault(each, arguments[-1], is_lenient, (*path, key)) for key, each in members)


def _has_json_type(value, kind):
    if kind in (str, int, bool, NoneType, float):
        return type(value) is kind or (kind, type(value)) == (float, int)
    if is_typeddict(kind) or issubclass(kind, Mapping):
        return isinstance(value, dict)
    # What is left is a class of replies. They have a TypedDict beside them.
    return isinstance(value, list) and issubclass(kind, Iterable) and not hasattr(kind, "model_fields")


def _object_fault(value, fields, is_lenient, path):
    for name, (hint, is_required) in fields.items():
        if name not in value or (value[name] is None and is_lenient and not is_required):
            if is_required:
                return Fault((*path, name), "is required")
        elif fault := _fault(value[name], hint, is_lenient, (*path, name)):
            return fault
    is_open = is_lenient or "properties" in fields  # A JSON schema, of which the SDK names only a few keywords.
    return None if is_open else _first(Fault((*path, name), "unknown field") for name in value if name not in fields)


def _union_fault(value, choices, is_lenient, path):
    """Of the faults against each choice, the deepest, which is likely that of the choice that was meant."""
    faults = []
    for choice in choices:
        if _may_be(value, choice):
            if not (fault := _fault(value, choice, is_lenient, path)):
                return None
            faults.append(fault)
    return max(faults, key=lambda fault: len(fault.path), default=Fault(path, "has an unknown type or role"))


def _may_be(value, choice):
    return not isinstance(value, dict) or all(value.get(tag) in (None, *names) for tag, names in _tags(choice))


@cache
def _tags(choice):
    fields = _fields(choice) if is_typeddict(choice) else {}
    hints = [(tag, fields[tag][0]) for tag in ("type", "role") if tag in fields]
    hints = [(tag, get_args(hint)[0] if NoneType in get_args(hint) else hint) for tag, hint in hints]
    return [(tag, get_args(hint)) for tag, hint in hints if get_origin(hint) is Literal]


def _first(faults):
    return next(filter(None, faults), None)
