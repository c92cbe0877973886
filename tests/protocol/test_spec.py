"""The types, schema.json and the specification say the same."""

import re

import pytest
from jsonschema import Draft202012Validator

import sidecar_protocol
from sidecar_protocol.schema import schema, schema_text
from tests.support.places import ROOT

SPEC = (ROOT / "protocol/README.md").read_text()
SCHEMA = schema()
TYPES = SCHEMA["$defs"]
IN_PROSE = {"Empty", "SessionParams", "Options"}
ALSO_HAS = {"StatusResult": "SessionRow"}


def rows(heading):
    """The rows of every table whose first column has this heading, as lists of cells."""
    found = []
    for table in re.findall(r"(?:^\|.*\n)+", SPEC, re.MULTILINE):
        head, _, *body = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()]
        found += body if head[0] == heading else []
    return found


def name_of(reference):
    return reference["$ref"].rpartition("/")[2]


def spelled(shape):
    """A type as the specification's tables write it."""
    if "anyOf" in shape:
        (only,) = (each for each in shape["anyOf"] if each != {"type": "null"})
        return spelled(only)
    if "$ref" in shape:
        return f"`{name_of(shape)}`"
    if shape.get("type") == "array":
        return "ranges" if "prefixItems" in shape.get("items", {}) else spelled(shape.get("items", {})) + "[]"
    return "string" if "enum" in shape else shape.get("type", "any")


def values_of(shape):
    return [value for each in shape.get("anyOf", [shape]) for value in each.get("enum", ())]


def test_the_committed_schema_is_current():
    assert (ROOT / "protocol/schema.json").read_text() == schema_text(), "Run `make schema`."
    Draft202012Validator.check_schema(SCHEMA)


def test_the_package_exports_every_type():
    assert set(TYPES) <= set(sidecar_protocol.__all__), "Export it in sidecar_protocol/__init__.py."


def test_the_spec_lists_every_method_with_its_types():
    listed = {row[0]: [cell for cell in row[1:] if re.fullmatch(r"`\w+`", cell)] for row in rows("Method")}
    methods = SCHEMA["requests"] | SCHEMA["hostRequests"] | SCHEMA["notifications"]
    assert listed == {f"`{name}`": [spelled(side) for side in sides.values()] for name, sides in methods.items()}


def test_every_request_has_a_section():
    headed = set(re.findall(r"`(\S+)`", "\n".join(re.findall(r"^### .*", SPEC, re.MULTILINE))))
    assert headed == {*SCHEMA["requests"], *SCHEMA["hostRequests"]}


@pytest.mark.parametrize("name", sorted(set(TYPES) - IN_PROSE))
def test_the_spec_has_a_table_of_each_types_fields(name):
    fields, required = dict(TYPES[name]["properties"]), TYPES[name]["required"]
    if name.endswith("Params") and "sessionId" in required:
        del fields["sessionId"]
    table = rows(f"`{name}`") + rows(f"`{ALSO_HAS.get(name)}`")
    expected = {f"`{field}{'' if field in required else '?'}`": spelled(shape) for field, shape in fields.items()}
    assert {row[0]: row[1] for row in table} == expected
    assert [value for shape in fields.values() for value in values_of(shape) if f"`{value}`" not in SPEC] == []


def test_the_spec_has_every_error_with_its_code():
    codes = SCHEMA["errors"]["codes"]
    assert {reason.strip("`"): int(code) for reason, code, _ in rows("Reason")} == codes
    assert set(codes) == set(values_of(TYPES["ErrorData"]["properties"]["reason"]))


def test_the_spec_has_every_command():
    assert {command.strip("`"): method.strip("`") for command, method in rows("Command")} == SCHEMA["commands"]


def test_the_options_in_the_spec_have_all_their_values():
    assert rows("Option")
    for name, text in rows("Option"):
        assert all(f"`{value}`" in text for value in values_of(TYPES["Options"]["properties"][name.strip("`")])), name
