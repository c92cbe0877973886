"""`sidecar import` on the logs that the real agents leave in their homes, before and after they compact."""

import json

import pytest

from tests.agents.drivers import DRIVERS
from tests.agents.provider import text_of
from tests.agents.rig import provider_in, sandbox_for
from tests.agents.script import cue, scripted
from tests.agents.streams import Reply
from tests.support.places import SIDECAR

pytestmark = pytest.mark.agent

WINDOW = 200_000
REPORT = "".join(f"Entry {number}: the pump ran dry again today.\n" for number in range(600))
NEEDLE = "Entry 599:"


def model(driver, sandbox):
    script = scripted(one=[driver.read(sandbox.project / "report.txt"), driver.shell("false")], two=[])

    def reply(request):
        wants_snapshot = "<state_snapshot>" in text_of(request.messages[-1]) and cue("two") not in request.text[-200:]
        return Reply("<state_snapshot>The report was read.</state_snapshot>") if wants_snapshot else script(request)

    return reply


def patch(sandbox, relative, **settings):
    path = sandbox.home / relative
    sandbox.write(relative, json.dumps((json.loads(path.read_text()) if path.exists() else {}) | settings))


def make_it_compact(driver, sandbox, url, used):
    """Asks the agent to compact, or has it do so once a request is nearly as large as the last, of `used` tokens."""
    limit = used - 2000
    match driver.name:
        case "claude" | "qwen":
            run(sandbox, *driver.command("/compact" if driver.name == "claude" else "/compress", resume=True))
        case "codex":
            config = sandbox.home / ".codex/config.toml"
            config.write_text(f"model_auto_compact_token_limit = {limit}\n{config.read_text()}")
        case "gemini":
            patch(sandbox, ".gemini/settings.json", model={"compressionThreshold": 0.002})
        case "opencode":
            driver.configure(sandbox, url, limit + 4096)
        case "pi":
            patch(
                sandbox, ".pi/agent/settings.json", compaction={"reserveTokens": WINDOW - limit, "keepRecentTokens": 5}
            )


def run(sandbox, *command):
    done = sandbox.run(*command, timeout=240)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


@pytest.mark.timeout(900)
@pytest.mark.parametrize("agent", DRIVERS)
def test_the_session_holds_what_the_agent_had(agent, tmp_path):
    driver = DRIVERS[agent]

    def sidecar(*arguments):
        return json.loads(run(sandbox, SIDECAR, *arguments, "--json"))

    def last_request():
        return next(each for each in reversed(provider.requests) if each.dialect and each.tools)

    with sandbox_for(agent, tmp_path) as sandbox, provider_in(sandbox, model(driver, sandbox)) as provider:
        (sandbox.project / "report.txt").write_text(REPORT)
        driver.configure(sandbox, provider.url, WINDOW)
        run(sandbox, *driver.command(f"Read the report. {cue('one')}"))
        (first,) = sidecar("import")
        make_it_compact(driver, sandbox, provider.url, last_request().tokens)
        run(sandbox, *driver.command(f"What next? {cue('two')}", resume=True))
        (second,) = sidecar("import")
        name = first["sessionId"]
        status, transcript, forgot = sidecar("status", name), text_of(sidecar("export", name)), sidecar("forgot", name)

    assert (first["agent"], first["workspace"], first["warnings"]) == (agent, str(sandbox.project), [])
    assert (second["sessionId"], second["replaced"], second["turns"]) == (name, 0, 2)
    assert transcript.count(NEEDLE) == transcript.count(cue("two")) == 1
    # Not simply the last request, since Qwen Code ends with one of its own to update its memory.
    later = {each.tokens: each for each in provider.requests if each.dialect and each.tools and cue("two") in each.text}
    assert status["reported"]["input"] in later
    assert status["agentCompactions"] == 1 and forgot["compaction"]["byAgent"]
    has_report = status["byKind"].get("tool_result", 0) > 1000
    assert has_report == (NEEDLE in later[status["reported"]["input"]].text)
