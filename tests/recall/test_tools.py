import json
import re

import jsonschema
import pytest

from sidecar.errors import Refusal
from sidecar_protocol.recall_tools import TOOLS
from tests.recall.rig import assistant, result, user

SCHEMAS = {tool.name: tool.schema for tool in TOOLS}


def read_all(rig, name, arguments, max_chars):
    """Follows each answer's advice, as a model would."""
    pages = []
    while True:
        answer = rig.tool(name, arguments, max_chars)
        assert not answer.is_error
        assert len(answer.text) <= max_chars
        advice = re.search(r"\n\[There is more. To continue, call (\w+) with (.*)\]\Z", answer.text)
        pages.append(answer.text[: advice.start()] if advice else answer.text)
        if not advice:
            return "".join(pages)
        name, arguments = advice.groups()
        jsonschema.validate(json.loads(arguments), SCHEMAS[name])


def test_definitions_are_in_the_dialect(rig):
    assert [tool["function"]["name"] for tool in rig.archive.tools(rig.session).tools] == list(SCHEMAS)


@pytest.mark.parametrize("max_chars", [200, 333, 1000, 7000])
def test_pages_add_up_to_the_whole(rig, max_chars):
    output = "".join(f"line {n}\r\n" for n in range(600)) + "x" * 3000
    rig.append(user("go"), result(output), *(assistant("w" * n) for n in range(1, 300, 13)))
    whole = rig.tool("recall_read", {"item": 1, "to_item": 99}, 10**6).text
    assert output in whole
    assert read_all(rig, "recall_read", {"item": 1, "to_item": 99}, max_chars) == whole
    segment = rig.compact()
    assert read_all(rig, "recall_segment", {"number": 1}, max_chars) == segment
    assert read_all(rig, "recall_segment", None, max_chars) == rig.folder.segment_index.read_text()


def test_search_names_items_within_the_room(rig):
    rig.append(*(user(f"the needle {n} " + "x" * 200) for n in range(30)))
    text = rig.tool("recall_search", '{"query": "\\"the needle\\"", "limit": "25"}', 600).text
    assert len(text) <= 600
    assert "item 30 (user, turn 30): the needle" in text
    assert "more hits" in text


@pytest.mark.parametrize(
    ("name", "arguments", "advice"),
    [
        ("recall_search", None, "query (string)"),
        ("recall_search", {"query": " "}, "query (string)"),
        ("recall_search", {"query": "q" * 9000}, "4,096"),
        ("recall_read", '{"item": ', "item (integer)"),
        ("recall_read", [1], "JSON object"),
        ("recall_read", {"item": 1, "to": 2}, "to_item (integer, optional)"),
        ("recall_read", {"item": 3, "to_item": 1}, "less than"),
        ("recall_read", {"item": 2}, "The items are: 1, 3"),
        ("recall_read", {"item": 1, "cursor": "next"}, "cursor"),
        ("recall_read", {"item": 1, "cursor": 9999}, "past the end"),
        ("recall_segment", {"number": 1}, "no segments"),
    ],
)
def test_a_bad_call_is_told_how_to_do_better(rig, name, arguments, advice):
    rig.append(user("one"), user("two"), user("three"))
    rig.drop(2)
    answer = rig.tool(name, arguments)
    assert answer.is_error
    assert advice in answer.text


def test_an_unknown_tool_is_refused(rig):
    with pytest.raises(Refusal) as refusal:
        rig.tool("recall_all", {})
    assert refusal.value.data.reason == "invalidParams"
