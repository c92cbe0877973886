import re

import pytest

from sidecar.compaction.sections import is_divided
from sidecar.engine.preparing import MustWait
from tests.support.core import Host, prose

DIVIDED = {
    "tags": "## Feito\nLi PAST{n}.\n<current>\n## Meta\nGOAL{n}\n## Estado\nSTATE{n}\n## Depois\nNEXT{n}\n</current>",
    "open tag": "读了 PAST{n}。\n<current>目标：GOAL{n}。状态：STATE{n}。下一步：NEXT{n}。",
    "headings": "# Goal\nGOAL{n}\n# Current state\n## Tests\nNote: STATE{n}\n# Work\nPAST{n}\n# Next step\nNEXT{n}",
    "bold": "**Goal**\nGOAL{n}\n**Work**\n- PAST{n}\n**Current state:**\n- Tests: STATE{n}\n**Next step**: NEXT{n}",
    "numbered": "1. Goal: GOAL{n}\n2. Work done:\n   PAST{n}\n3. Current state:\n   STATE{n}\n4. Next steps: NEXT{n}",
    "one line": "Goal: GOAL{n}. Work done: PAST{n}. Current state: STATE{n}. Next step: NEXT{n}.",
}
UNDIVIDED = {
    "translated": "## Ziel\nGOAL{n}\n## Erledigt\nPAST{n}\n## Stand\nSTATE{n}\n## Nächster Schritt\nNEXT{n}",
    "prose": "The aim is GOAL{n}. It did PAST{n}. Things stand at STATE{n}, and NEXT{n} comes next.",
    "all in the tags": "<current>GOAL{n} PAST{n} STATE{n} NEXT{n}</current>",
}


def compacted(*texts, **options):
    """Returns a host after one compaction for each text, by extraction for None, and the last summary's input."""
    host, asked = Host(window=40_000, pruning="off", **options), None
    host.user("Fix the build.")
    for number, text in enumerate(texts, 1):
        for _ in range(10):
            host.round(prose(300))
        if text:
            with pytest.raises(MustWait) as wait:
                host.compact(None)
            asked = wait.value.summary_request.plan.summary_input
            host.answer(wait.value.summary_request.plan, text.format(n=number))
        host.compact(pending_is_ours=True)
    return host, asked


def marks(text):
    return sorted(re.findall(r"(?:GOAL|PAST|STATE|NEXT)\d", text))


@pytest.mark.parametrize("text", DIVIDED.values(), ids=DIVIDED)
def test_three_compactions_leave_all_the_history_and_one_current_state_and_next_step(text):
    host, _ = compacted(text, text, text)
    assert marks(host.prepare().text) == ["GOAL3", "NEXT3", "PAST1", "PAST2", "PAST3", "STATE3"]
    assert [each.text for each in host.history.summaries] == [text.format(n=n) for n in (1, 2, 3)]


@pytest.mark.parametrize("text", UNDIVIDED.values(), ids=UNDIVIDED)
def test_a_summary_whose_state_cannot_be_told_apart_is_replaced_by_the_next(text):
    host, asked = compacted(text, text, text)
    assert marks(host.prepare().text) == ["GOAL3", "NEXT3", "PAST3", "STATE3"]
    assert [each.text for each in asked.covered] == [text.format(n=2)]


@pytest.mark.parametrize("extracts", [1, 2])
def test_a_summary_without_a_model_overtakes_the_state_too(extracts):
    host, _ = compacted(DIVIDED["tags"], *[None] * extracts, max_summaries=2)
    assert marks(host.prepare().text) == ["PAST1"]


def test_an_undivided_summary_that_no_model_replaces_is_called_out_of_date():
    host, _ = compacted(UNDIVIDED["prose"], None)
    assert re.search("out of date.*PAST1", host.prepare().text)


def test_a_state_under_a_heading_of_the_models_own_is_not_taken_for_history():
    assert is_divided("## Work done\nRead a.py.\n## Next steps\nFix it.")
    assert not is_divided("## Work done\nRead a.py.\n## Where things stand\nTests fail.\n## Next steps\nFix it.")
