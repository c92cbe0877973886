"""Whatever passes `check` is safe in every other method."""

import copy
import random

import msgspec
import pytest

from sidecar.dialects.interface import Edit, Parts
from sidecar.dialects.models import ModelFacts
from sidecar.dialects.registry import checked, dialect_named
from sidecar.errors import Refusal
from sidecar.history.items import Entry
from sidecar.history.state import Frame
from tests.support.checkers import DIALECTS
from tests.support.checkers.builders import BUILDERS, png

KEYS = """type role content text id name input arguments output call_id tool_call_id tool_use_id tool_calls function
custom function_call refusal reasoning_content reasoning_details signature thinking data source image_url url summary
cache_control is_error action actions execution stdout outcome file encrypted_content parts args response
functionCall functionResponse function_response inlineData fileData mimeType thought thoughtSignature"""
WORDS = """user assistant system developer tool function custom text input_text output_text refusal image image_url
document file tool_use tool_result server_tool_use thinking redacted_thinking message reasoning function_call program
function_call_output shell_call shell_call_output computer_call_output local_shell_call_output tool_search_output
computer_screenshot program_output new_output new a model"""
LEAVES = [None, True, 0, 1.5, "", " ", "é", png(), "/9j/4AAQ", "UklGRgAAAABXRUJQ", *WORDS.split()]
EDITS = [
    Edit(),
    Edit("x"),
    Edit(""),
    Edit(arguments=("{",)),
    Edit(arguments=("[1]",)),
    Edit(evict={0: "x"}),
    Edit(remove=True),
]


def any_json(rng, depth=2):
    shape = rng.random() if depth else 1
    if shape < 0.2:
        return [any_json(rng, depth - 1) for _ in range(rng.randrange(3))]
    if shape < 0.4:
        return {key: any_json(rng, depth - 1) for key in ["type", *rng.sample(KEYS.split(), 2)][rng.randrange(4) :]}
    return rng.choice(LEAVES)


def objects_in(value):
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    return [value] * isinstance(value, dict) + [each for child in children for each in objects_in(child)]


def damaged(rng, make):
    sound = [make.user_with_image("a"), make.system("a"), make.result("a", [make.text_part("a"), make.image_part()])]
    message = rng.choice(sound + make.reply("a", [("a", "f", {}), ("a", "g", {})], "hm"))
    for _ in range(rng.randrange(1, 4)):
        target = rng.choice(objects_in(message))
        key = rng.choice(list(target) if target and rng.random() < 0.6 else KEYS.split())
        target[key] = any_json(rng)
        if rng.random() < 0.15:
            del target[key]
    return message


def exercise(dialect, rng, message, other):
    items = dialect.parse(message)
    assert items
    fillers = [dialect.result_message(call, "x") for item in items if item.kind == "assistant" for call in item.calls]
    edited = [dialect.edit(message, {rng.randrange(len(items)): edit}) for edit in EDITS]
    derived = [dialect.clean(message), dialect.without_markers(message), dialect.with_markers_of(message, other)]
    sendable = [checked(dialect, each, 0) for each in (message, other, *fillers, *edited, *derived) if each is not None]
    entries = [Entry(1, msgspec.Raw(msgspec.json.encode(each)), 0, items=dialect.parse(each)) for each in sendable]
    rng.shuffle(entries)
    dialect.render(Parts(Frame(), entries[:1], [], entries[1:], "x"), ModelFacts(strict_roles=rng.random() < 0.5))


@pytest.mark.parametrize("name", DIALECTS)
def test_no_checked_message_makes_a_method_raise_or_is_changed_by_one(name, rounds=3000):
    rng, dialect = random.Random(1), dialect_named(name)
    accepted = [dialect.user_message("a")]
    for _ in range(rounds):
        try:
            message = checked(dialect, damaged(rng, BUILDERS[name]), 0)
        except Refusal:
            continue
        original = copy.deepcopy(message)
        exercise(dialect, rng, message, accepted[-1])
        assert message == original
        accepted.append(message)
    assert len(accepted) > rounds // 5
