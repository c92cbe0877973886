"""`sidecar demo`, as a user runs it."""

import re
import subprocess

import pytest

from sidecar_client import Client
from sidecar_protocol import Empty
from tests.support.places import SIDECAR, isolated_environment


def demo(home, *arguments, **environment):
    given = isolated_environment(home, COLUMNS="80", **environment)
    return subprocess.run([SIDECAR, "demo", *arguments], env=given, capture_output=True, text=True)


def numbers(pattern, text):
    return [int(found.replace(",", "")) for found in re.findall(pattern, text, re.MULTILINE)]


@pytest.mark.parametrize("setting", ["usual", "no vocabulary", "ASCII only", "user's own settings"])
def test_it_shows_the_rise_each_compaction_and_a_detail_found_again(home, tmp_path, setting):
    environment = {
        "usual": {},
        "no vocabulary": {"TIKTOKEN_CACHE_DIR": str(tmp_path)},
        "ASCII only": {"PYTHONIOENCODING": "ascii"},
        "user's own settings": {"SIDECAR_TRIGGER_PERCENT": "nonsense"},
    }[setting]
    done = demo(home, TMPDIR=str(tmp_path), **environment)
    shown = done.stdout
    assert (done.returncode, done.stderr) == (0, "")
    first, *later = (numbers(r"^  read .* ([\d,]+) +\d+%$", part) for part in shown.split("Compacted items"))
    assert len(first) > 2 and first == sorted(first) and later[0][0] < first[-1]
    assert shown.count("Why: ") == len(later) >= 2
    name, value = re.search(r"Agent: (\w+) is (\d+)\.", shown).groups()
    assert f"{name} = {value}" in " ".join(shown.split())
    assert "\x1b" not in shown and max(map(len, shown.splitlines())) <= 80
    assert [*home.iterdir(), *tmp_path.iterdir()] == []


def test_a_kept_session_bears_out_what_was_shown(home):
    (home / "config.toml").write_text('summarizer = "openai"\n')  # The demo must still ask no model.
    shown = demo(home, "--keep", "tour").stdout
    with Client(private=True, env=isolated_environment(home, SIDECAR_SUMMARIZER="extractive")) as client:
        session = client.session("tour")
        status, segments = session.status(), session.segments()
        [item_id] = numbers(r"^    item (\d+) ", shown)
        [original] = session.transcript(from_item=item_id, to_item=item_id)
    name, value = re.search(r"Agent: (\w+) is (\d+)\.", shown).groups()
    assert re.search(rf"{name} *= *{value}", original.message["content"])
    assert any(first <= item_id <= last for segment in segments for first, last in segment.source_ids)
    assert status.compactions == shown.count("Compacted items")

    again = demo(home, "--keep", "tour")
    assert again.returncode == 1 and "already a session named tour" in again.stderr
    assert demo(home, "--keep", "../tour").returncode == 2


def test_a_window_on_the_shared_daemon_sees_a_kept_session_grow(home):
    (home / "config.toml").write_text('summarizer = "openai"\n')
    heard = []
    try:
        with Client(env=isolated_environment(home, SIDECAR_SUMMARIZER="extractive")) as window:
            window.on("session/listed", heard.append)
            window.request("session/watchList", Empty())
            assert "the summarizer is extractive" in " ".join(demo(home, "--keep", "tour").stdout.split())
    finally:
        subprocess.run([SIDECAR, "stop"], env=isolated_environment(home), check=True, capture_output=True)
    assert {"create", "append"} <= {notice.kind for notice in heard if notice.session_id == "tour"}
