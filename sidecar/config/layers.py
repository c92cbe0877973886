"""Builds layers, the checked values of one source each, from the environment and the session, and stacks them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import FieldInfo

from sidecar.config.settings import Setting
from sidecar.config.values import Mistake, allowed, checked, fields_of, shown, unknown
from sidecar.errors import Refusal
from sidecar_protocol.options import Options

Layer = dict[str, Setting]
"""By dotted key."""

DEFAULT = "default"
TRIGGER = "trigger_percent"
TARGET = "target_percent"
_RESULT_CAP, _READ_CAP = "max_result_percent", "max_read_percent"

_OPTIONS = fields_of(Options)
_WIRE_OPTIONS = {field.encode_name: field for field in _OPTIONS.values()}
_FILE_ONLY = {"summarizers", "baseurl", "apikeyenv"}


def variable_for(option: str) -> str:
    return f"SIDECAR_{option.upper()}"


def default_layer(defaults: msgspec.Struct, prefix: str = "") -> Layer:
    values = msgspec.structs.asdict(defaults)
    return {prefix + name: Setting(prefix + name, value, DEFAULT) for name, value in values.items()}


def environment_layer(environment: Mapping[str, str]) -> Layer:
    layer: Layer = {}
    for name, field in _OPTIONS.items():
        variable = variable_for(name)
        if text := environment.get(variable, "").strip():
            try:
                layer[name] = Setting(name, checked(field, _parsed(field, text)), f"environment variable {variable}")
            except Mistake as mistake:
                raise Refusal("invalidParams", f"The environment variable {variable} {mistake}.") from None
    if clash := contradiction(layer, variable_for(TRIGGER)):
        raise Refusal("invalidParams", f"The environment variable {variable_for(TARGET)} {clash}.")
    return layer


def session_layer(stored: Mapping[str, Any]) -> Layer:
    """Checks a session's stored options, passing over those that only another release knows, so that it still opens."""
    layer: Layer = {}
    for wire_name, field in _WIRE_OPTIONS.items():
        if wire_name in stored:
            with suppress(Mistake):
                layer[field.name] = Setting(field.name, checked(field, stored[wire_name]), "session option")
    return layer


def merged_options(stored: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The options to store after `session/open`, by wire name. `None` removes one."""
    merged = dict(stored)
    for name, value in given.items():
        try:
            if value is None and (name in _WIRE_OPTIONS or name in stored):
                merged.pop(name, None)
            else:
                merged[name] = checked(_wire_option(name, value), value)
        except Mistake as mistake:
            sentence = f"The option {shown(name)} {mistake}"
            raise Refusal("invalidParams", sentence if sentence.endswith("?") else f"{sentence}.") from None
    if clash := contradiction(session_layer(merged), _OPTIONS[TRIGGER].encode_name):
        raise Refusal("invalidParams", f"The option {_OPTIONS[TARGET].encode_name} {clash}.")
    return merged


def contradiction(layer: Layer, trigger_name: str) -> Mistake | None:
    """What is wrong with the layer's target, where no other layer could put it right."""
    if TARGET not in layer:
        return None
    trigger = layer[TRIGGER].value if TRIGGER in layer else 100
    if layer[TARGET].value < trigger:
        return None
    return Mistake(f"must be below {trigger_name}, which is {'' if TRIGGER in layer else 'at most '}{trigger:g}")


def stacked(layers: Sequence[Layer]) -> Layer:
    """Merges layers: the first that has a key wins. The last holds the defaults."""
    stack: Layer = {}
    for layer in reversed(layers):
        stack |= layer
    trigger, target = stack[TRIGGER], stack[TARGET]
    proportion = _OPTIONS[TARGET].default / _OPTIONS[TRIGGER].default
    lowered = Setting(TARGET, trigger.value * proportion, f"follows {TRIGGER}: {trigger.origin}")
    raised = Setting(TRIGGER, min(100, target.value / proportion), f"follows {TARGET}: {target.origin}")
    if target.value >= trigger.value:
        leader = next(layer for layer in layers if TRIGGER in layer or TARGET in layer)
        moved = lowered if TRIGGER in leader else raised
        stack[moved.key] = moved
    elif target.origin == DEFAULT and trigger.value < _OPTIONS[TRIGGER].default:
        # A trigger just above the default target would fire again after every few messages.
        stack[TARGET] = lowered
    if (cap := stack[_RESULT_CAP]).origin != DEFAULT and stack[_READ_CAP].origin == DEFAULT:
        stack[_READ_CAP] = Setting(_READ_CAP, cap.value, f"follows {_RESULT_CAP}: {cap.origin}")
    return stack


def _wire_option(name: str, value: Any) -> FieldInfo:
    if name.lower().replace("_", "") in _FILE_ONLY or (name == "summarizer" and isinstance(value, dict)):
        raise Mistake(
            "cannot carry a summarizer's model, address or key: those are set in config.toml, "
            f"and the option summarizer is {allowed(_OPTIONS['summarizer'])}"
        )
    if name not in _WIRE_OPTIONS:
        raise unknown(name, _WIRE_OPTIONS)
    return _WIRE_OPTIONS[name]


def _parsed(field: FieldInfo, text: str) -> Any:
    """A variable's text as the value that it stands for. Text that stands for none fails the type check later."""
    if field.name != "tool_kinds":
        with suppress(ValueError):
            return float(text)
        return {"true": True, "false": False}.get(text.lower(), text.lower())
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        return msgspec.json.decode(text)
    pairs = (pair.partition("=") for pair in text.split(",") if pair.strip())
    return {tool.strip(): kind.strip().lower() for tool, _, kind in pairs}
