"""Which of an agent's sentences count as decisions."""

import pytest

from sidecar.recall.inspection.decisions import decisions_in


@pytest.mark.parametrize(
    "sentence",
    [
        "We decided to drop Redis for the queue.",
        "I’m going with a single table for both kinds.",
        "I'll use polling because the socket library leaks handles.",
        "I kept the old parser rather than adding a dependency.",
        "Let's store the offsets instead of the text.",
        "**Decision:** one lock for each session.",
        "I'd recommend the second schema, which needs no migration.",
        "The root cause is a stale lock file.",
        "The problem is that `close` runs before the flush.",
        "The simplest fix is to flush in `close`.",
        "我们决定采用轮询来读取状态。",
    ],
)
def test_a_choice_a_cause_or_a_fix_counts(sentence):
    assert decisions_in(f"Done for now. {sentence}\n\n- {sentence}") == [sentence] * 2


@pytest.mark.parametrize(
    "text",
    [
        "The touched diffs are small.",
        "Good catch - let me clarify.",
        "**Summary of progress:**",
        "I’m running the tests again because the first run timed out.",
        "I'm reading the callers rather than guessing.",
        "I'm moving on to the docs instead of waiting.",
        "Let me find the root cause of this failure.",
        "The command prints a warning instead of failing.",
        "Should we go with the second schema instead?",
        "If it fails again, I'll use polling instead of sockets.",
        "I kept the old parser in place because:",
        'The commit says "we decided to drop Redis".',
        "## We decided to drop Redis for the queue",
        "```\n// We use polling because sockets leak.\n```",
    ],
)
def test_progress_questions_and_quotations_do_not(text):
    assert decisions_in(text) == []
