from sidecar.compaction.factcheck import check_facts
from sidecar.compaction.provenance import with_provenance
from sidecar.compaction.summary import MOST_FACTS, MOST_ITEMS
from sidecar.history.items import Item
from sidecar_protocol.compactions import Fact
from tests.summarizers.briefs import brief, summary

TALK = (
    "Investigate INC-42, and never touch the billing database.",
    Item("tool_result", "retry.py: error TS2345 since 9f8e7d6c5b"),
    Item("assistant", "Perhaps the cache expires early. I will read retry.py."),
)


def check(text, *items, **fields):
    asked = brief(*items, **fields)
    return with_provenance(check_facts(text, asked), asked, "client")


def test_facts_are_tied_to_the_items_that_support_them():
    text = "## Goal\nNever touch the billing database. Lunch was pleasant.\n- retry.py fails with TS2345."
    assert check(text, *TALK).known_facts == (
        Fact("Never touch the billing database.", (1,)),
        Fact("retry.py fails with TS2345.", (2,)),
    )


def test_questions_are_known_by_their_mark_or_their_heading():
    result = check("Is the cache stale?\n**Open questions**\n- Why it expires.\n## Next step\nRead retry.py.", *TALK)
    assert result.open_questions == (Fact("Is the cache stale?", (3,)), Fact("Why it expires.", (3,)))
    assert result.known_facts == (Fact("Read retry.py.", (2, 3)),)


def test_sentences_without_spaces_are_tied_too():
    assert check("不要修改数据库。", "你好", "请不要修改数据库").known_facts == (Fact("不要修改数据库。", (2,)),)


def test_evidence_holds_the_summarys_ids_and_the_users_even_if_omitted():
    assert check("TS2345 came with 9f8e7d6.", *TALK).evidence_ids == (
        Fact("INC-42", (1,)),
        Fact("TS2345", (2,)),
        Fact("9f8e7d6", (2,)),
    )


def test_a_merge_carries_over_its_childrens_provenance():
    first = summary("INC-42.", evidence_ids=(Fact("INC-42", (1,)),), open_questions=(Fact("Why?", (2,)),))
    second = summary("INC-42.", evidence_ids=(Fact("INC-42", (9,)),), known_facts=(Fact("It is open.", (9,)),))
    result = check("INC-42 is open.", covered=(first, second))
    assert result.evidence_ids == (Fact("INC-42", (1, 9)),)
    assert (result.known_facts, result.open_questions) == (second.known_facts, first.open_questions)


def test_provenance_is_bounded_and_keeps_the_oldest_and_the_newest():
    tickets = [f"INC-{number}." for number in range(100)]
    result = check(" ".join(tickets), *[" ".join(tickets)] * 20)
    assert len(result.known_facts) == len(result.evidence_ids) == MOST_FACTS
    assert (result.evidence_ids[0].text, result.evidence_ids[-1].text) == ("INC-0", "INC-99")
    assert {len(fact.item_ids) for fact in result.known_facts + result.evidence_ids} == {MOST_ITEMS}
