"""The real agents under `sidecar run`, with the providers and logins that they have built in."""

import base64
import json

import pytest

from sidecar.agents.codex import upstream_of_login
from tests.agents.drivers import DRIVERS, KEY
from tests.agents.provider import text_of
from tests.agents.rig import provider_in, sandbox_for, sidecar_run, totals
from tests.agents.script import cue, place, scripted
from tests.agents.streams import Reply
from tests.support.places import SIDECAR

pytestmark = [pytest.mark.agent, pytest.mark.timeout(900)]

PROMPT = f"{cue('short')} Say hello."
GEMINI = "/v1beta/models/gemini-2.5-pro:streamGenerateContent"
OPENCODE_OFFLINE = {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_AUTOUPDATE": "1"}


def chatgpt_token():
    """A made-up token, of the shape that the agents decode."""
    claims = {"exp": 2**32, "https://api.openai.com/auth": {"chatgpt_account_id": "me", "chatgpt_plan_type": "plus"}}
    return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.{KEY}"


def log_codex_in_to_chatgpt(sandbox):
    tokens = dict.fromkeys(("id_token", "access_token", "refresh_token"), chatgpt_token()) | {"account_id": "me"}
    login = {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": "2999-01-01T00:00:00Z"}
    sandbox.write(".codex/auth.json", json.dumps(login))


def turns(provider):
    return [request for request in provider.requests if request.dialect and place(request)]


@pytest.mark.parametrize(
    ("line", "environment", "path"),
    [
        ("claude -p", {"ANTHROPIC_API_KEY": KEY}, "/v1/messages?beta=true"),
        ("codex exec", {"CODEX_API_KEY": KEY}, "/v1/responses"),
        (
            "gemini --skip-trust -p",
            {"GOOGLE_GENAI_USE_VERTEXAI": "true", "GOOGLE_API_KEY": KEY},
            "/v1beta1/publishers/",
        ),
        ("opencode run -m openai/gpt-5", {"OPENAI_API_KEY": KEY} | OPENCODE_OFFLINE, "/v1/responses"),
        ("pi --model anthropic/haiku -p", {"ANTHROPIC_API_KEY": KEY, "PI_OFFLINE": "1"}, "/v1/messages"),
        ("qwen --auth-type anthropic -m claude-sonnet-4-5 -p", {"ANTHROPIC_API_KEY": KEY}, "/v1/messages"),
        ("opencode run -m google/gemini-2.5-pro", {"GOOGLE_GENERATIVE_AI_API_KEY": KEY} | OPENCODE_OFFLINE, GEMINI),
        ("pi --model google/gemini-2.5-pro -p", {"GEMINI_API_KEY": KEY, "PI_OFFLINE": "1"}, GEMINI),
        ("qwen --auth-type gemini -m gemini-2.5-pro -p", {"GEMINI_API_KEY": KEY}, GEMINI),
    ],
    ids=[*DRIVERS, "opencode-gemini", "pi-gemini", "qwen-gemini"],
)
def test_an_upstream_replaces_a_built_in_provider(tmp_path, line, environment, path):
    driver = DRIVERS[line.split()[0]]
    script = scripted(short=[driver.recall("hello")])

    def model(request):
        """Some agents drop the ids of Gemini's calls, by which a script finds its place."""
        return Reply("Found.") if "functionResponse" in json.dumps(request.messages[-1]) else script(request)

    with sandbox_for(driver.name, tmp_path) as sandbox, provider_in(sandbox, model) as provider:
        sandbox.environment |= environment
        if driver.name == "qwen":  # It has no default address for this provider.
            sandbox.environment["ANTHROPIC_BASE_URL"] = "http://127.0.0.1:9"
        done = sidecar_run(sandbox, [*line.split(), PROMPT], "--upstream", provider.url)
    first, second = turns(provider)[:2]
    assert first.path.startswith(path) and KEY in text_of(first.headers)
    assert "openai-organization" not in first.headers and "thread" not in second.body
    assert "Say hello" in text_of(second.messages[-2:]), "recall finds the prompt"
    assert totals(done)[0] >= 1


@pytest.mark.parametrize("folder", ["project/inner", "worktree"])
def test_claude_reaches_the_address_that_it_would_reach_alone(tmp_path, folder):
    with sandbox_for("claude", tmp_path) as sandbox, provider_in(sandbox, scripted(short=[])) as provider:
        sandbox.run("git", "-c", "user.name=a", "-c", "user.email=a", "commit", "--allow-empty", "-m", "Start")
        sandbox.run("git", "worktree", "add", "../worktree")
        sandbox.environment["CLAUDE_CODE_OAUTH_TOKEN"] = KEY
        sandbox.project = sandbox.write(f"{folder}/file", "").parent
        files = ".claude/settings.json", f"{folder}/.claude/settings.json", f"{folder}/.claude/settings.local.json"
        for number, file in enumerate([*files, "project/.claude/settings.local.json"]):
            sandbox.write(file, json.dumps({"env": {"ANTHROPIC_BASE_URL": f"{provider.url}/{number}"}}))
            sandbox.run("claude", "-p", PROMPT)
            sidecar_run(sandbox, ["claude", "-p", PROMPT])
            alone, proxied = turns(provider)[-2:]
            assert (proxied.path, proxied.headers["authorization"]) == (alone.path, f"Bearer {KEY}")
        assert len({request.path for request in turns(provider)}) == 4


def test_each_login_of_codex_is_told_from_its_status(tmp_path):
    with sandbox_for("codex", tmp_path) as sandbox:
        sandbox.run("sh", "-c", f"echo {KEY} | codex login --with-api-key")
        assert upstream_of_login(sandbox.run("codex", "login", "status").stderr) == "https://api.openai.com/v1"
        log_codex_in_to_chatgpt(sandbox)
        assert upstream_of_login(sandbox.run("codex", "login", "status").stderr).startswith("https://chatgpt.com/")


def test_codex_keeps_its_chatgpt_login_and_a_plain_resume_finds_the_session(tmp_path):
    model = scripted(short=[DRIVERS["codex"].shell("echo organization=$OPENAI_ORGANIZATION.")], again=[])
    with sandbox_for("codex", tmp_path) as sandbox, provider_in(sandbox, model) as provider:
        log_codex_in_to_chatgpt(sandbox)
        addresses = f'openai_base_url = "{provider.url}/codex"\nchatgpt_base_url = "{provider.url}/other"'
        sandbox.write(".codex/config.toml", f'{addresses}\nsandbox_mode = "danger-full-access"\n')
        sandbox.environment["OPENAI_ORGANIZATION"] = "ours"
        assert totals(sidecar_run(sandbox, ["codex", "exec", PROMPT]))[0] == 1
        plain = sandbox.run("codex", "exec", "resume", "--last", cue("again"))
        assert plain.returncode == 0, plain.stderr
    first, second, resumed = turns(provider)
    assert (first.path, first.headers["authorization"]) == ("/codex/responses", f"Bearer {chatgpt_token()}")
    assert first.headers["openai-organization"] == "ours" and "organization=ours." in second.text
    assert PROMPT in resumed.text


def test_pi_falls_back_from_the_websocket_of_a_chatgpt_login(tmp_path):
    with sandbox_for("pi", tmp_path) as sandbox, provider_in(sandbox, scripted(short=[])) as provider:
        model = {"id": "gpt-5", "api": "openai-codex-responses"}
        settings = {"baseUrl": f"{provider.url}/backend", "apiKey": chatgpt_token(), "models": [model]}
        sandbox.write(".pi/agent/models.json", json.dumps({"providers": {"chatgpt": settings}}))
        sandbox.environment["PI_OFFLINE"] = "1"
        done = sidecar_run(sandbox, ["pi", "--model", "chatgpt/gpt-5", "-p", PROMPT])
    assert [(request.method, request.path) for request in provider.requests] == [("POST", "/backend/codex/responses")]
    assert totals(done)[0] == 1


def test_gemini_keeps_its_session_and_loses_a_redacted_text_across_a_resume(tmp_path):
    """Its first message lists the folder, which has changed, and its first request asks which model to use."""
    driver, secret = DRIVERS["gemini"], "hunter2-Xq7pL2vT9z"
    model = scripted(short=[driver.shell("cat password; touch new")], again=[])
    with sandbox_for("gemini", tmp_path) as sandbox, provider_in(sandbox, model) as provider:
        driver.configure(sandbox, provider.url, None)
        sandbox.write("project/password", secret)
        sidecar_run(sandbox, driver.command(PROMPT))
        (session,) = json.loads(sandbox.run(SIDECAR, "list", "--json").stdout)
        assert secret in turns(provider)[-1].text
        sandbox.run("sh", "-c", f"{SIDECAR} redact {session['sessionId']} < password").check_returncode()
        provider.requests.clear()
        sidecar_run(sandbox, driver.command(cue("again"), resume=True))
        assert len(json.loads(sandbox.run(SIDECAR, "list", "--json").stdout)) == 1
    choosing, resumed = (request for request in provider.requests if request.dialect)
    assert not choosing.tools and "Finished short." in choosing.text and "Finished short." in resumed.text
    assert secret not in choosing.text + resumed.text


def test_an_upstream_gets_no_key_of_a_second_provider(tmp_path):
    """opencode's first request is for a title, here from a provider of its own."""
    with (
        sandbox_for("opencode", tmp_path) as sandbox,
        provider_in(sandbox, scripted(short=[])) as upstream,
        provider_in(sandbox, scripted()) as other,
    ):
        options = {"main": {"baseURL": "http://127.0.0.1:9/v1"}, "small": {"baseURL": f"{other.url}/v1"}}
        providers = {
            name: {"npm": "@ai-sdk/openai-compatible", "options": given | {"apiKey": name}, "models": {"m": {}}}
            for name, given in options.items()
        }
        settings = {"model": "main/m", "small_model": "small/m", "provider": providers}
        sandbox.write("project/opencode.json", json.dumps(settings))
        sandbox.environment |= OPENCODE_OFFLINE
        sidecar_run(sandbox, ["opencode", "run", PROMPT], "--upstream", upstream.url)
    assert {request.headers["authorization"] for request in upstream.requests} == {"Bearer main"}
    assert {request.headers["authorization"] for request in other.requests} == {"Bearer small"}
