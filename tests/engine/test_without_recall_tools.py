"""With `recallTools` off, whatever points to an original points to a file."""

import pytest

from tests.support.core import Host, prose


@pytest.mark.parametrize("mode", ["summary", "transcript", "segments"])
@pytest.mark.parametrize("pruning", ["stable", "classic"])
def test_no_request_names_a_recall_tool(mode, pruning):
    options = {"prune_gain_percent": 5, "prune_keep_turns": 1, "prune_trim_chars": 400, "prune_keep_chars": 100}
    host, texts = Host(window=4000, recall_tools=False, compaction_mode=mode, pruning=pruning, **options), []
    for turn in range(6):
        host.user(prose(900, f"Task {turn}"))
        host.reply(calls=[("plan", "todo_write", {"todos": [prose(40)] * 30})])
        host.result("plan", "ok")
        for size in (300, 5000, 300, 300):
            host.round(prose(size))
            texts.append(host.prepare().text)
    assert not any("recall_" in text for text in texts)
    assert any("in s/log) has them" in text for text in texts)
    ledger = host.history.head[-1].text_of("user")
    assert "s/log" in ledger and ("s/index" in ledger) == (mode == "segments")


def test_the_file_that_a_stub_names_holds_the_text_under_that_id(home):
    host = Host(home=home, recall_tools=False)
    host.user("Fix it.")
    (item_id,) = host.round(text := prose(5000))
    assert f'"id":{item_id} in /s/updates.jsonl' in host.prepare().messages[-1]["content"]
    assert text in next(line for line in host.store.folder.log.read_text().splitlines() if f'"id":{item_id},' in line)
    host.store.close(host.session)
