"""Prints what is public in the checkout that Python imports: a line for each thing, with its facts between tabs.

A later release must keep every fact, which `tests/test_public_surface.py` checks. To list a release:

    PYTHONPATH=$RELEASE:$RELEASE/protocol:$RELEASE/clients/python python scripts/public_surface.py
"""

import inspect
import json
import pkgutil
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import click
import msgspec

import sidecar_client
import sidecar_protocol
from sidecar.cli.main import COMMANDS
from sidecar.config.layers import variable_for
from sidecar.config.settings import MODEL_SUMMARIZERS, DaemonSettings, SummarizerSettings
from sidecar.dialects.models import ModelFacts

ROOT = Path(sidecar_protocol.__file__).parents[2]
Things = Iterator[tuple[str, list[str]]]


def surface() -> dict[str, list[str]]:
    parts = schema(), protocol_package(), client_package(), command_line(), configuration(), editors()
    return {name: facts for part in parts for name, facts in part}


def schema() -> Things:
    whole = json.loads((ROOT / "protocol/schema.json").read_text())
    for name, definition in whole.pop("$defs").items():
        yield f"schema {name}", [leaf for name, each in definition["properties"].items() for leaf in leaves(name, each)]
    for section, members in whole.items():
        if isinstance(members, dict):
            yield from ((f"{section} {name}", list(leaves("", each))) for name, each in members.items())


def leaves(path: str, value: Any) -> Iterator[str]:
    """A fact for each value in a JSON tree, so that a further member or choice leaves the others as they are."""
    if value and isinstance(value, dict):
        for key, each in value.items():
            if not key.lower().endswith(("description", "descriptions", "title")):
                yield from leaves(path if key in ("anyOf", "type", "$ref", "enum") else f"{path}.{key}", each)
    elif value and isinstance(value, list):
        yield from (leaf for each in value for leaf in leaves(path, each))
    else:
        yield f"{path}={json.dumps(value).replace('#/$defs/', '')}"


def protocol_package() -> Things:
    yield "sidecar_protocol", sidecar_protocol.__all__
    for found in pkgutil.iter_modules(sidecar_protocol.__path__, "sidecar_protocol."):
        module = import_module(found.name)
        names = re.findall(r"^(?:class |def )?([A-Za-z]\w*)(?:\(|: .* =| =|:$)", inspect.getsource(module), re.M)
        yield found.name, names
        for name in names:
            if isinstance(value := getattr(module, name), type):
                yield f"{found.name}.{name}", parameters(value)


def client_package() -> Things:
    for name in sidecar_client.__all__:
        value = getattr(sidecar_client, name)
        if not isinstance(value, type):
            yield f"sidecar_client.{name}", parameters(value)
            continue
        members = {key: each for key, each in inspect.getmembers(value) if not key.startswith("_")}
        bases = [f"is {base.__name__}" for base in value.__mro__ if base.__name__ in sidecar_client.__all__]
        own = [key for key in members if not hasattr(Exception, key)]
        yield f"sidecar_client.{name}", [*bases, *own, *parameters(value)]
        for key, member in members.items():
            if inspect.isfunction(member):
                yield f"sidecar_client.{name}.{key}", parameters(member)


def parameters(function: Any) -> list[str]:
    """Each one's position and default. The required ones are one fact, since a further one would break callers."""
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError:  # A class with a built-in constructor.
        return []
    facts, required = ["async"] * inspect.iscoroutinefunction(function), []
    for position, each in enumerate(found):
        place = {each.KEYWORD_ONLY: "", each.VAR_KEYWORD: "**", each.VAR_POSITIONAL: "*"}.get(each.kind, f"{position}:")
        is_plain = isinstance(each.default, str | int | float | tuple | None)
        facts.append(f"{place}{each.name}" + f"={each.default!r}" * is_plain)
        if each.default is each.empty and "*" not in place:
            required.append(each.name)
    return [*facts, f"requires({','.join(required)})"]


def command_line() -> Things:
    for section in COMMANDS.values():
        for name, (place, _) in section.items():
            yield f"sidecar {name}", list(options(pkgutil.resolve_name(f"sidecar.cli.{place}")))


def options(command: click.Command) -> Iterator[str]:
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    required = sum(each.required for each in command.params)
    yield from (f"runs with {count} arguments" for count in range(required, len(arguments) + 1))
    for position, argument in enumerate(arguments):
        yield f"argument {position}"
        if argument.nargs < 0:
            yield f"argument {position}..."
    for option in command.params:
        if isinstance(option, click.Option):
            default = f"={option.default}" * isinstance(option.default, str | int | float) * (not option.is_flag)
            for spelling in (*option.opts, *option.secondary_opts):
                yield spelling + " VALUE" * (not option.is_flag) + "..." * option.multiple + default
                yield from (f"{spelling} {choice}" for choice in getattr(option.type, "choices", ()))


def configuration() -> Things:
    tables = {"": sidecar_protocol.Options, "daemon": DaemonSettings}
    for table, settings in (tables | {f"summarizers.{name}": SummarizerSettings for name in MODEL_SUMMARIZERS}).items():
        yield f"config [{table}]", [f"{key}={value!r}" for key, value in msgspec.structs.asdict(settings()).items()]
    yield "config [facts]", list(ModelFacts.__struct_fields__)
    yield "variables", [variable_for(option) for option in sidecar_protocol.Options.__struct_fields__]


def editors() -> Things:
    vscode = json.loads((ROOT / "clients/vscode/package.json").read_text())["contributes"]
    yield "vscode commands", [each["command"] for each in vscode["commands"]]
    yield "vscode tools", [each["name"] for each in vscode["languageModelTools"]]
    for name, setting in vscode["configuration"]["properties"].items():
        yield f"vscode setting {name}", list(leaves("", setting))
    nvim = ROOT / "clients/nvim"

    def found(file: str, pattern: str) -> list[str]:
        return re.findall(pattern, (nvim / file).read_text(), re.M)

    changes = found("lua/sidecar/_changes.lua", r"^function M\.(\w+)")
    yield "nvim commands", [*found("lua/sidecar/_commands.lua", r"^(?:function )?commands\.(\w+)"), *changes]
    yield "nvim settings", found("lua/sidecar/_config.lua", r"^M\.([a-z]\w* = .*)")
    yield "nvim functions", found("lua/sidecar/init.lua", r"^function M\.(\w+)")
    yield "nvim help tags", found("doc/sidecar.txt", r"\*(:?[Ss]idecar[^ *]*)\*")


if __name__ == "__main__":
    for thing, its_facts in surface().items():
        print(thing, *its_facts, sep="\t")
