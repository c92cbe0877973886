import pytest

from sidecar.engine.preparing import MustWait
from sidecar.errors import Refusal
from sidecar_protocol.compactions import Fact
from tests.support.checkers import DIALECTS
from tests.support.core import Host, prose

every_dialect = pytest.mark.parametrize("dialect", DIALECTS)


def work(host, rounds):
    for _ in range(rounds):
        host.round(prose(300))
        yield host.prepare()


@every_dialect
def test_a_pin_is_in_every_request_once_until_it_is_unpinned(dialect):
    host = Host(dialect, window=3000)
    host.user("Fix the build.")
    (result,) = host.round(prose(200, "The port is 8123"))
    host.pin(result)
    host.pin("Never push.")
    for request in work(host, 30):
        assert request.text.count("Never push.") == 1 and prose(200, "The port is 8123") in request.text
    host.unpin("Never push.")
    assert "Never push." not in host.prepare().text


def test_pins_past_their_share_are_refused():
    host = Host(window=2000, pin_percent=25)
    host.pin(prose(300))
    with pytest.raises(Refusal) as refused:
        host.pin(prose(300, "second"))
    assert (refused.value.data.reason, refused.value.data.size) == ("limitExceeded", 500)


@every_dialect
def test_a_dropped_result_leaves_a_stub_and_a_dropped_call_takes_its_result(dialect):
    host = Host(dialect)
    host.user("Fix the build.")
    (first,) = host.round("secret one")
    (second,) = host.round("secret two")
    host.drop(first, second - 1)
    text = host.prepare().text
    assert "secret" not in text and "call1" not in text and "removed this result" in text


def test_a_pinned_result_outlives_its_dropped_call():
    host = Host()
    host.user("Fix the build.")
    (result,) = host.round("The port is 8123.")
    host.pin(result)
    host.drop(result - 1)
    assert "The port is 8123." in host.prepare().text


def test_what_is_dropped_leaves_the_ledger_and_the_summaries():
    host = Host(window=4000)
    wrong = host.user("The password is hunter_two.")
    host.user("Fix the build.")
    assert "hunter_two" in list(work(host, 25))[-1].text and host.history.summaries
    host.drop(wrong)
    assert "hunter_two" not in host.prepare().text


def test_a_models_statement_leaves_with_the_only_item_that_supports_it():
    host = Host()
    host.user("Fix the build.")
    results = [host.round(prose(300))[0] for _ in range(8)]
    with pytest.raises(MustWait) as wait:
        host.compact(None)
    facts = Fact("The key leaked.", (results[0],)), Fact("Tests pass.", tuple(results[:2]))
    host.answer(wait.value.summary_request.plan, "The key leaked. Tests pass.", facts)
    host.compact(None, pending_is_ours=True)
    host.drop(results[0])
    text = host.prepare().text
    assert "Tests pass." in text and "leaked" not in text


def test_a_fork_points_at_its_own_files_even_after_a_rewind(home):
    host = Host(window=3000, home=home)
    host.user("Fix the build.")
    assert "/s/compaction/INDEX.md" in list(work(host, 20))[-1].text
    host.user("Go on.")
    host.fork("fork")
    host.rewind(to_turn=2)
    assert "/fork/compaction/INDEX.md" in host.prepare().text
    host.store.close(host.session)


@pytest.mark.parametrize(("dropped", "ids"), [(0, []), (1, []), (2, ["rs", "fc_a"])])
def test_no_item_is_sent_with_its_id_and_without_its_reasoning(dropped, ids):
    host = Host("openai-responses")
    host.user("Fix the build.")
    items = host.say.reply(calls=[("a", "bash", {}), ("b", "bash", {})], thinking="A thought")
    reply = host.append(*(item | {"id": each} for item, each in zip(items, ["rs", "fc_a", "fc_b"], strict=True)))
    host.append(host.say.result("a", "done"), host.say.result("b", "done"))
    host.drop(reply[dropped])
    assert [item["id"] for item in host.prepare().messages if "id" in item] == ids


def test_a_steer_outlives_the_result_beside_it():
    host = Host("anthropic")
    host.user("Fix the build.")
    (first,), _ = host.reply(calls=["a"]), host.reply(calls=["b"])
    host.append({"role": "user", "content": [*host.say.result("a", "done a")["content"], host.say.text_part("Hurry.")]})
    host.result("b", "done b")
    host.drop(first)
    text = host.prepare().text
    assert "Hurry." in text and "done b" in text and "done a" not in text


def test_a_pin_shows_the_part_of_its_message_that_a_repair_took_out():
    host = Host("anthropic")
    host.user("Fix it.")
    (item_id,) = host.append(
        host.say.user([*host.say.result("never", "Orphan.")["content"], host.say.text_part("Hi.")])
    )
    host.pin(item_id)
    assert "Orphan." in host.prepare().text
