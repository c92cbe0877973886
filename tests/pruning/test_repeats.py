import pytest

from sidecar.history.items import Item
from sidecar.pruning.repeats import drop_stale, says_unchanged
from tests.support.core import Host, prose


def test_a_second_copy_of_the_project_instructions_breaks_no_prefix():
    host = Host()
    host.user("Use tabs.", synthetic="project_instructions")
    host.user("Fix the build.")
    host.prepare()
    host.user("Use tabs.", synthetic="project_instructions")
    request = host.prepare()
    assert request.text.count("Use tabs.") == 1 and request.rewrite is None


def test_a_reminder_is_stale_once_a_reply_has_followed_it():
    host = Host()
    host.user("Fix the build.")
    for word in ("old", "new"):
        host.round("done")
        host.user(f"<system-reminder>{word} advice</system-reminder>")
    host.change(drop_stale)
    text = host.prepare().text
    assert "new advice" in text and "old advice" not in text


def test_of_two_equal_results_of_equal_calls_the_earlier_becomes_a_stub():
    host = Host()
    host.user("Fix the build.")
    for call_id, path in (("a", "one"), ("b", "two"), ("c", "one")):
        host.reply(calls=[(call_id, "read", {"path": path})])
        host.result(call_id, prose(200))
    host.change(drop_stale)
    first, *others = (message["content"] for message in host.prepare().messages if message["role"] == "tool")
    assert "item 3 " in first and others == [prose(200)] * 2


def test_system_text_that_keeps_coming_does_not_fill_the_window():
    host = Host(window=3000)
    host.append(host.say.system("The opening text."), host.say.user("Fix the build."))
    for n in range(60):
        host.append(host.say.system(prose(100, f"State {n}")))
        host.round(prose(100))
        text = host.prepare().text
        assert "The opening text." in text and f"State {n} " in text


@pytest.mark.parametrize(
    "text",
    [
        "[File a.py unchanged since last read.]",
        "The file has not changed.",
        "src/a.py hasn't been modified since you viewed it.\nUse that copy.",
        "Output identical to the earlier result.",
        "[File is unchanged ...]",
        "<system-reminder>\nFile is unchanged\n</system-reminder>",
        "Path: a.py\nSame content as before; see the first result.",
        "You have already read this file.",
        "No changes since the previous read (lines=1-40)",
        "The contents shown above are still current.",
    ],
)
def test_an_unchanged_answer_is_known_in_any_wording(text):
    assert says_unchanged(Item("tool_result", text))


@pytest.mark.parametrize(
    "text",
    [
        "     1\t# Unchanged since the last release.\n     2\tLIMIT = 3",
        "# The same as before, but quicker.\ndef add(a, b): ...",
        "lib/diff.go:358:\tKept int // Lines unchanged since the last commit",
        "same = left == right",
        "Release notes\nThe API is unchanged.\nThe parser is quicker.",
        "The file has changed since you last read it.",
        "File not found.",
        f"Unchanged since last read. {prose(400)}",
    ],
)
def test_a_files_own_words_are_not_such_an_answer(text):
    assert not says_unchanged(Item("tool_result", text))
