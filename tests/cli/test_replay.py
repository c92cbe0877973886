"""`sidecar replay`."""

import pytest

from sidecar.cli.replaying import shared_tokens
from sidecar_protocol import PrepareResult, Rewrite, Usage
from tests.cli.shell import Shell
from tests.importers.logs import assistant, claude_block, claude_user, codex, codex_message, lines, text, user
from tests.support.checkers.builders import BUILDERS
from tests.support.host import prose

ROUNDS = 30


@pytest.fixture
def replay(home, tmp_path, monkeypatch):
    """Replays a tool loop of about 15,000 tokens."""
    monkeypatch.setattr("tempfile.tempdir", str(home))

    def run(*flags, dialect="openai-chat", how="json", **options):
        build = BUILDERS[dialect]
        messages = [build.user("Read them all.")]
        for n in range(ROUNDS):
            messages += [*build.reply("Next.", [(f"c{n}", "read", {"path": f"{n}.py"})], "Hm.")]
            messages.append(build.result(f"c{n}", f"{n} {prose(500)}"))
        (path := tmp_path / "loop.jsonl").write_text(lines(*messages))
        return getattr(Shell(home), how)("replay", path, *flags, **options)

    return run


@pytest.mark.parametrize("dialect", BUILDERS)
def test_a_window_that_holds_it_all_pays_for_each_token_once(replay, home, dialect):
    outcome = replay("--window", "1m", "--cache-read", "0", "--cache-write", "1", "--price", "1000", dialect=dialect)
    assert (outcome["requests"], outcome["compactions"], outcome["rewrites"]) == (ROUNDS, [], {})
    assert outcome["cost"]["tokens"] == outcome["largestRequest"] == round(outcome["cost"]["amount"] * 1000)
    comparison = outcome["comparison"]
    assert (comparison["saving"], comparison["hasTimes"], comparison["expiries"]) == (0, False, 0)
    assert comparison["managed"] | {"tooLarge": 0} == comparison["unmanaged"]
    assert not list(home.iterdir())


def test_a_lower_trigger_compacts_more_often(replay):
    low, high = (replay("--window", "10k", "--pruning", "off", "--trigger", percent) for percent in ("50", "90"))
    assert len(low["compactions"]) > len(high["compactions"]) > 0
    assert low["rewrites"] == {"compaction": len(low["compactions"])}
    assert low["largestRequest"] < high["largestRequest"] <= 10_000


def test_flags_win_over_the_environment_and_the_configuration_but_a_model_is_never_taken_from_those(replay, home):
    (home / "config.toml").write_text("keep_recent = 5\ntail_percent = 9\n")
    flags = ("--set", "tail_percent=20", "--set", "toolKinds={}", "--trigger", "80%")
    options = replay(*flags, SIDECAR_TRIGGER_PERCENT="60", SIDECAR_SUMMARIZER="client")["options"]
    expected = {"keepRecent": 5, "tailPercent": 20, "triggerPercent": 80, "summarizer": "extractive"}
    assert options.items() >= expected.items()


def test_it_prints_its_assumptions_and_writes_a_report(replay, tmp_path):
    page = tmp_path / "report.html"
    printed = replay("--window", "10k", "--pruning", "off", "--report", page, how="out")
    assert all(word in printed for word in ("automatic, extractive", "Rewrites", "A cached token counts 0.1"))
    verdict = next(line for line in printed.splitlines() if line.startswith("Managed input costs"))
    assert "<svg" in page.read_text() and verdict in page.read_text() and "would not have fit" in verdict


def test_the_report_never_overwrites_the_transcript(replay, tmp_path):
    (link := tmp_path / "link.html").symlink_to("loop.jsonl")
    assert "transcript itself" in replay("--report", link, how="failure")
    assert link.read_text().startswith('{"role"')


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--set", "trigerPercent=80"), "did you mean triggerPercent?"),
        (("--trigger", "high"), "must be a number"),
        (("--window", "5"), "line 2: the window is too small"),
        (("--window", "1k", "--max-output", "2k"), "--max-output must be less than the window"),
    ],
)
def test_bad_settings_get_one_line(replay, flags, cause):
    assert cause in replay(*flags, how="failure")


def test_a_rewrite_keeps_only_the_fixed_part_and_the_messages_before_it_cached():
    task = user("t" * 1005)
    first = PrepareResult([task, assistant("a" * 1000)], Usage(600, 9999, False), 1)
    second = PrepareResult([task, assistant("b")], Usage(400, 9999, False), 2, rewrite=Rewrite("prune", 2))
    assert shared_tokens(first, second, fixed=100) == 350


def test_a_loss_is_shown_as_a_loss(replay):
    flags = ("--window", "10k", "--cache-read", "0")
    assert replay(*flags)["comparison"]["saving"] < 0
    assert "% MORE than unmanaged" in replay(*flags, how="out")


def paused_log(path, cache):
    """Twelve turns of about 1,000 tokens, with ten minutes before the last."""
    records = []
    for n in range(12):
        at = f"2026-01-01T09:{n + 9 * (n == 11):02}:00.000Z"
        reply = claude_block(f"r{n}", text(prose(1000)), timestamp=at)
        written = {"cache_creation_input_tokens": 1000, "cache_creation": {f"ephemeral_{cache}_input_tokens": 1000}}
        reply["message"]["usage"] |= written
        records += [claude_user(f"Step {n}.", timestamp=at), reply]
    path.write_text(lines(*records))
    return path


@pytest.mark.parametrize(
    ("cache", "flags", "expected"),
    [("5m", (), (300, 1, 1.25)), ("1h", (), (3600, 0, 2)), ("1h", ("--set", "cacheTtlS=120"), (120, 1, 1.25))],
)
def test_a_pause_in_the_log_expires_the_cache_and_brings_a_compaction_forward(home, tmp_path, cache, flags, expected):
    size = ("--window", "16k", "--max-output", "0", "--trigger", "85", "--set", "leadPercent=25")
    outcome = Shell(home).json("replay", paused_log(tmp_path / "log.jsonl", cache), *size, *flags)
    comparison, expiries = outcome["comparison"], expected[1]
    assert (comparison["cacheTtlS"], comparison["expiries"], comparison["cacheWrite"]) == expected
    assert [each["request"] for each in outcome["compactions"]] == [12] * expiries
    assert (comparison["saving"] > 0) == bool(expiries)
    assert outcome["cost"]["cacheWrite"] == 1.25


@pytest.mark.parametrize("summary", ["", "The work went on."])
def test_the_unmanaged_conversation_starts_anew_where_the_agent_compacted(home, tmp_path, summary):
    turn = [codex_message("user", prose(2000)), codex_message("assistant", "Done.")]
    (path := tmp_path / "log.jsonl").write_text(lines(*turn, codex("compacted", message=summary), *turn))
    comparison = Shell(home).json("replay", path)["comparison"]
    assert comparison["unmanaged"]["largestRequest"] < 0.6 * comparison["managed"]["largestRequest"]
    assert comparison["cacheTtlS"] is None
    assert "Unmanaged includes 1 compaction by the agent itself." in Shell(home).out("replay", path)


def test_a_stored_session_replays_as_its_log_does_and_is_left_alone(own_shell, tmp_path):
    path = paused_log(tmp_path / "paused.jsonl", "5m")
    own_shell.run("import", path)
    before, flags = own_shell.json("status", "paused"), ("--window", "16k", "--max-output", "0")
    stored, logged = (own_shell.json("replay", source, *flags)["comparison"] for source in ("paused", path))
    assert (stored["unmanaged"], stored["expiries"]) == (logged["unmanaged"], 1)
    # Only nearly, since a summary names the temporary home.
    assert stored["managed"]["costTokens"] == pytest.approx(logged["managed"]["costTokens"], rel=0.01)
    assert own_shell.json("status", "paused") == before
    assert "No such file. There is no session 'pased'. Did you mean 'paused'?" in own_shell.failure("replay", "pased")


def test_a_stored_session_keeps_the_one_hour_cache_and_its_price(own_shell, tmp_path):
    for cache in ("5m", "1h"):
        own_shell.run("import", paused_log(tmp_path / f"{cache}.jsonl", cache))
    short, long = (each["conversation"]["dollars"] for each in own_shell.json("cost", "5m", "1h"))
    assert long - short == pytest.approx(12 * 1000 * (10 - 6.25) / 1e6)
    assert own_shell.json("replay", "1h")["comparison"]["cacheTtlS"] == 3600
