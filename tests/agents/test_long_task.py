"""Each real agent does a task of several windows under `sidecar run`. The tests judge what its provider got."""

import json
import random
import re
from dataclasses import dataclass
from itertools import pairwise

import pytest

from tests.agents.drivers import DRIVERS, KEY
from tests.agents.provider import text_of
from tests.agents.rig import provider_in, sandbox_for, sidecar_run, totals
from tests.agents.script import SUMMARY, cue, is_summary_call, place, scripted
from tests.support.checkers import extends, unmarked
from tests.support.places import SIDECAR

pytestmark = [pytest.mark.agent, pytest.mark.timeout(900)]

WINDOW, STEPS = 64_000, 25
RULE = "Indent every new file with three spaces."
BAN = "Never touch the vendor folder."
# In the middle of an early log, and in plain words, so that no excerpt or list of names keeps it.
FACT_QUERY, FACT = "lighthouse keeper", "the lighthouse keeper hid the spare key under the ninth stair"
_WORDS = "queue worker started stopped cache flushed request served index rebuilt disk checked lease renewed"
# What marks each agent's own request for a summary.
_OWN_COMPACTION = re.compile("<analysis>|CHECKPOINT COMPACTION|<conversation>|<state_snapshot>")


@dataclass
class Outcome:
    requests: list
    runs: list
    sessions: list
    changed_files: list
    import_report: str

    def turns(self, *tasks):
        """The agent's own requests for these tasks, in order. A later request at the same step is on the side."""
        firsts = {}
        for request in self.requests:
            if request.dialect and (found := place(request)) and found[0] in tasks:
                firsts.setdefault(found, request)
        return list(firsts.values())


def _is_choice_of_a_model(request):
    """Gemini CLI's side request, whose last eight messages may begin with a call. It passes as it came."""
    return "complexity_score" in json.dumps(request.body.get("generationConfig", {}))


def log_text(number):
    """About 5,000 tokens."""
    choose = random.Random(number).choices
    lines = [f"{number} {line} {' '.join(choose(_WORDS.split(), k=9))}" for line in range(330)]
    if number == 1:
        lines[len(lines) // 2] = FACT
    return "\n".join(lines) + "\n"


def script_for(driver, project):
    """The model also talks at length. With tool output alone, pruning would make room and no summary be needed."""
    remark = "The workers in this log started and stopped in good order. " * 100
    reads = [driver.read(project / f"logs/{number}.log")._replace(remark=remark) for number in range(STEPS + 2)]
    return scripted(
        first=[*reads[:12], *driver.subagent(f"{cue('look')} Count the logs."), *reads[12:STEPS]],
        look=[driver.shell("ls logs | wc -l"), *driver.subagents_ending],
        second=[*reads[STEPS:], driver.recall(FACT_QUERY)],
    )


@pytest.fixture(scope="module", params=DRIVERS)
def outcome(request, tmp_path_factory):
    driver = DRIVERS[request.param]
    folder = tmp_path_factory.mktemp(driver.name)
    with (
        sandbox_for(driver.name, folder) as sandbox,
        provider_in(sandbox, script_for(driver, sandbox.project), WINDOW) as provider,
    ):
        driver.configure(sandbox, provider.url, WINDOW)
        sandbox.write(f"project/{driver.rule_file}", f"# Rules\n\n{RULE}\n")
        for number in range(STEPS + 2):
            sandbox.write(f"project/logs/{number}.log", log_text(number))
        files = {path: path.read_bytes() for path in sandbox.home.rglob("*") if path.is_file()}
        prompts = f"{cue('first')} Review the logs. {BAN}", f"{cue('second')} Review the two that are left."
        runs = [
            sidecar_run(sandbox, driver.command(prompt, resume=bool(index)), "--window", WINDOW, timeout=300)
            for index, prompt in enumerate(prompts)
        ]
        sessions = json.loads(sandbox.run(SIDECAR, "list", "--json").stdout)
        import_report = sandbox.run(SIDECAR, "import").stdout
    # Kept in the test's folder, to read after a failure.
    (folder / "requests.json").write_text(json.dumps([each.body for each in provider.requests], indent=1))
    changed_files = [path for path in files if path.read_bytes() != files[path]]
    return Outcome(provider.requests, runs, sessions, changed_files, import_report)


def test_every_step_is_taken_without_a_warning(outcome):
    assert "Finished first." in outcome.runs[0].stdout and "Finished second." in outcome.runs[1].stdout
    assert len(outcome.turns("first")) > STEPS and len(outcome.turns("look")) == 2
    for number in range(STEPS + 2):
        assert any(log_text(number).splitlines()[-1] in turn.text for turn in outcome.turns("first", "second"))
    for run in outcome.runs:
        assert [line for line in run.stderr.splitlines()[:-1] if line.startswith("sidecar:")] == []


def test_every_request_is_valid_and_within_the_window(outcome):
    refused = [request for request in outcome.requests if request.refusal]
    assert [request.refusal for request in refused if not _is_choice_of_a_model(request)] == []
    assert max(request.tokens for request in outcome.requests if request.dialect) <= WINDOW


def test_the_model_writes_the_summaries_of_three_compactions_or_more(outcome):
    _, compactions, saved = totals(outcome.runs[0])
    assert compactions >= 3 and saved > WINDOW
    assert sum(is_summary_call(request) for request in outcome.requests if request.dialect) >= 3
    assert SUMMARY in outcome.turns("second")[-1].text


def test_the_agent_does_not_compact_by_itself(outcome):
    endings = [
        text_of(request.messages[-1])
        for request in outcome.requests
        if request.dialect and not is_summary_call(request)
    ]
    assert [text[:200] for text in endings if _OWN_COMPACTION.search(text)] == []


def test_the_last_request_has_the_rule_the_ban_and_the_tools(outcome):
    first, last = outcome.turns("first")[0], outcome.turns("second")[-1]
    assert last.text.count(RULE) == 1
    assert BAN in last.text
    assert unmarked(last.tools) == unmarked(first.tools) != []


def test_the_prefix_is_stable_between_rewrites(outcome):
    for task, run in zip(("first", "second"), outcome.runs, strict=True):
        rewrites = 0
        for before, after in pairwise(outcome.turns(task)):
            assert unmarked([before.system, before.tools]) == unmarked([after.system, after.tools])
            if not extends(before.dialect, before.messages, after.messages):
                rewrites += 1
                assert after.tokens < before.tokens, f"the cache was broken for no gain at {place(after)}"
        assert rewrites <= max(totals(run)[1], len(outcome.turns(task)) // 3)


def test_recall_fetches_a_compacted_fact(outcome):
    *_, asking, answered = outcome.turns("second")
    assert FACT not in asking.text
    assert "recall_read" in text_of([each for each in asking.messages if "conversation-ledger" in text_of(each)])
    assert "under the ninth stair" in text_of(answered.messages[-2:])


def test_the_resumed_prompt_continues_the_session(outcome):
    assert len([row for row in outcome.sessions if "Review the logs" in row["title"] and not row.get("parentId")]) == 1
    assert [row for row in outcome.sessions if "two that are left" in row["title"]] == []
    assert totals(outcome.runs[0])[0] >= 2, "the subagent has no session"


def test_importing_the_workspace_makes_no_second_session(outcome):
    assert re.fullmatch(r"(\d) logs?: \1 already stored by `sidecar run`.\n", outcome.import_report)


def test_the_key_reaches_the_provider_and_nothing_of_ours_does(outcome):
    for request in (each for each in outcome.requests if each.dialect):
        assert KEY in next(filter(None, map(request.headers.get, ("x-api-key", "x-goog-api-key", "authorization"))))
        assert request.path.startswith(("/v1/", "/v1beta/")) and not any("sidecar" in name for name in request.headers)


def test_no_file_of_the_user_changes(outcome):
    assert outcome.changed_files == []
