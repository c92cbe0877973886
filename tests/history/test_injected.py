import pytest

from sidecar.history.injected import separate


@pytest.mark.parametrize(
    ("text", "words", "reason"),
    [
        ("Fix it.", "Fix it.", None),
        ("<task>Fix it.</task>", "<task>Fix it.</task>", None),
        ("<system-reminder>Be brief.</system-reminder>", "", "reminder"),
        ("<system-reminder>a</system-reminder>Fix it.<ide_selection>b</ide_selection>", "Fix it.", "reminder"),
        ("What does <system-reminder> mean?", "What does <system-reminder> mean?", None),
        ("<system-reminder># claudeMd\nUse tabs.</system-reminder>", "", "project_instructions"),
        ("# AGENTS.md instructions for /src\nUse tabs.", "", "project_instructions"),
        ("[Request interrupted by user for tool use]", "", "interruption"),
        ("<task-notification>Done.</task-notification>", "", "task_notice"),
        ("<command-name>/clear</command-name><command-args></command-args>", "", "command"),
        ("<command-name>/do</command-name><command-args>x</command-args>", "<command-args>x</command-args>", "command"),
        ("This session is being continued from a previous conversation that ran out.", "", "summary"),
        ('<conversation-summary items="1-9">Earlier.</conversation-summary>', "", "summary"),
    ],
)
def test_known_wrappers_are_told_from_the_users_words(text, words, reason):
    assert separate(text) == (words, reason)
