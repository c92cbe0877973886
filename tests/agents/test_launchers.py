"""Which upstream each launcher chooses, and what it passes to the agent. Nothing is sent anywhere."""

import json
from pathlib import Path

import pytest

from sidecar.agents import claude, codex, gemini, generic
from sidecar.agents.diversion import EncodedRoutes
from sidecar.agents.launch import CannotProxy, Invocation, parse_settings
from sidecar.agents.registry import LAUNCHERS

A, B, C = "http://a.invalid", "http://b.invalid", "http://c.invalid"
GOOGLE = "https://generativelanguage.googleapis.com"
OPENAI, CHATGPT = "https://api.openai.com/v1", "https://chatgpt.com/backend-api/codex"


class FakeProxy:
    secret = "SECRET"

    def url(self, route):
        return f"http://proxy/SECRET/{route}"

    def url_without_secret(self, route):
        return f"http://proxy/{route}"


@pytest.fixture
def plan_for(tmp_path, monkeypatch):
    """Plans a command line. `files` are under the home, with the project in `project/` and the system in `etc/`."""
    monkeypatch.setattr(claude, "_MANAGED", tmp_path / "etc")
    monkeypatch.setattr(codex, "_SYSTEM", tmp_path / "etc")
    monkeypatch.setattr(gemini, "_SYSTEM", tmp_path / "etc")

    def planned(line, files=None, upstream=None, login="Not logged in", **environment):
        name, *arguments = line.split()
        for relative, content in ({"bin/agent": f"#!/bin/sh\necho {login} >&2\n"} | (files or {})).items():
            (tmp_path / relative).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / relative).write_text(content if isinstance(content, str) else json.dumps(content))
        (tmp_path / "bin/agent").chmod(0o755)
        environment = {"HOME": str(tmp_path)} | environment
        invocation = Invocation(str(tmp_path / "bin/agent"), arguments, environment, tmp_path / "project", upstream)
        return LAUNCHERS.get(name, generic.plan)(invocation)

    return planned


def env(url):
    return {"env": {"ANTHROPIC_BASE_URL": url}}


USER, PROJECT = ".claude/settings.json", "project/.claude/settings.json"
CUSTOM = f'model_provider = "x"\n[model_providers.x]\nbase_url = "{A}"\n[model_providers.y]\nbase_url = "{B}"\n'
CONFIG, GEMINI = ".codex/config.toml", ".gemini/settings.json"


@pytest.mark.parametrize(
    ("line", "setup", "expected"),
    [
        ("claude", {}, "https://api.anthropic.com"),
        ("claude", {"ANTHROPIC_BASE_URL": A}, A),
        ("claude", {"ANTHROPIC_BASE_URL": A, "files": {USER: env(B)}}, B),
        ("claude", {"files": {".claude.json": env(B)}}, B),
        ("claude -p", {"files": {USER: env(A), PROJECT: env(B)}}, B),
        ("claude -p --setting-sources user", {"files": {USER: env(A), PROJECT: env(B)}}, A),
        ("claude --settings=s.json", {"files": {USER: env(A), "project/s.json": env(C)}}, C),
        ("claude", {"files": {USER: env(A)}, "upstream": f"{B}/v1"}, B),
        ("codex", {"login": "Logged in using ChatGPT"}, CHATGPT),
        ("codex", {"login": "Logged in using an API key"}, OPENAI),
        ("codex", {"login": "Logged in using ChatGPT", "CODEX_API_KEY": "k"}, CHATGPT),
        ("codex exec", {"login": "Logged in using ChatGPT", "CODEX_API_KEY": "k"}, OPENAI),
        ("codex", {"files": {CONFIG: f'openai_base_url = "{A}"'}}, A),
        ("codex", {"files": {CONFIG: CUSTOM}}, A),
        ("codex exec -c model_provider=y", {"files": {CONFIG: CUSTOM}}, B),
        (f'codex --config=model_providers.x.base_url="{C}"', {"files": {CONFIG: CUSTOM}}, C),
        ("codex -p work", {"files": {CONFIG: CUSTOM, ".codex/work.config.toml": 'model_provider = "y"'}}, B),
        ("codex --oss --local-provider ollama", {}, "http://localhost:11434"),
        ("codex", {"upstream": A}, f"{A}/v1"),
    ],
)
def test_the_upstream_is_the_agents_own(plan_for, line, setup, expected):
    assert list(plan_for(line, **setup).upstreams.values()) == [expected]


@pytest.mark.parametrize(
    ("line", "setup", "reason"),
    [
        ("claude", {"CLAUDE_CODE_USE_BEDROCK": "1"}, "BEDROCK"),
        ("claude", {"files": {PROJECT: env(A)}}, "not trusted"),
        ("claude", {"files": {"etc/managed-settings.json": env(A)}}, "nothing can override"),
        ("claude", {"files": {USER: "{"}}, "not valid JSON"),
        ("claude --settings absent.json", {}, "no file"),
        ("codex", {}, "codex login"),
        ("codex --oss", {}, "--local-provider"),
        ("codex -c model_provider=amazon-bedrock", {}, "cannot be overridden"),
        ("codex", {"files": {CONFIG: "="}}, "not valid TOML"),
        ("gemini", {"files": {GEMINI: {"security": {"auth": {"selectedType": "oauth-personal"}}}}}, "Google login"),
        ("gemini", {"GOOGLE_GENAI_USE_GCA": "true"}, "Google login"),
        ("gemini -s", {}, "sandbox"),
        ("gemini", {"GEMINI_SANDBOX": "docker"}, "sandbox"),
        ("gemini", {"files": {"etc/settings.json": {"tools": {"sandbox": {"enabled": True}}}}}, "sandbox"),
    ],
)
def test_an_upstream_is_never_guessed(plan_for, line, setup, reason):
    with pytest.raises(CannotProxy, match=reason):
        plan_for(line, **setup)


@pytest.mark.parametrize("name", [*LAUNCHERS, "other"])
def test_the_secret_is_in_no_argument(plan_for, tmp_path, name):
    launch = plan_for(f"{name} prompt", upstream=A).launch(FakeProxy(), tmp_path)
    assert launch.arguments[-1] == "prompt" and "SECRET" not in " ".join(launch.arguments)
    assert "SECRET" in " ".join(launch.environment.values())


def test_the_users_own_settings_for_the_run_are_kept(plan_for, tmp_path):
    launch = plan_for('claude --settings {"permissions":{"allow":["Bash"]}}').launch(FakeProxy(), tmp_path)
    assert launch.arguments.count("--settings") == 1
    assert json.loads(Path(launch.arguments[-1]).read_text())["permissions"]["allow"] == ["Bash", "mcp__sidecar"]
    launch = plan_for("opencode", OPENCODE_CONFIG_CONTENT='{"plugin": ["theirs"]}').launch(FakeProxy(), tmp_path)
    assert json.loads(launch.environment["OPENCODE_CONFIG_CONTENT"])["plugin"][0] == "theirs"
    launch = plan_for("qwen", NODE_OPTIONS="--theirs").launch(FakeProxy(), tmp_path)
    assert launch.environment["NODE_OPTIONS"].startswith("--theirs --require ")


def test_the_window_that_the_agent_believes_in_is_read(plan_for):
    assert plan_for("codex -c model_context_window=50000", upstream=A).agent_window == 50_000
    models = "claude-opus-4-6", "claude-opus-4-6[1m]", "opus"
    assert [plan_for(f"claude --model {model}").agent_window for model in models] == [200_000, None, None]
    assert plan_for("gemini").agent_window == 524_288
    assert plan_for("gemini", {GEMINI: {"model": {"compressionThreshold": 0.25}}}).agent_window == 262_144
    settings = {"modelProviders": {"openai": [{"id": "m", "generationConfig": {"contextWindowSize": 64_000}}]}}
    plan = plan_for("qwen -m m", {".qwen/settings.json": settings})
    assert plan.agent_window == 64_000 and "--window 64000" in plan.notes[0]


@pytest.mark.parametrize(
    ("setup", "anthropic", "openai"),
    [
        ({}, "https://api.anthropic.com", OPENAI),
        ({"OPENAI_API_BASE": A}, "https://api.anthropic.com", A),
        ({"upstream": "https://api.openai.com"}, "https://api.anthropic.com", OPENAI),
        ({"files": {"project/.env": f"export OPENAI_BASE_URL={A}"}}, "https://api.anthropic.com", None),
        ({"files": {".env.local": f"OPENAI_BASE_URL={A}"}}, "https://api.anthropic.com", None),
    ],
)
def test_no_variable_of_another_command_leads_to_a_foreign_provider(plan_for, setup, anthropic, openai):
    plan = plan_for("other", **setup)
    assert (plan.upstreams["anthropic-base-url"], plan.upstreams.get("openai-base-url")) == (anthropic, openai)
    assert bool(plan.notes) == (openai is None)


@pytest.mark.parametrize(
    ("upstream", "google", "openai"),
    [(f"{A}/v1beta", A, f"{A}/v1beta"), (f"{GOOGLE}/v1beta", GOOGLE, OPENAI), (OPENAI, GOOGLE, OPENAI)],
)
def test_googles_variable_has_no_version_and_leads_to_no_foreign_provider(plan_for, upstream, google, openai):
    upstreams = plan_for("other", upstream=upstream).upstreams
    assert (upstreams["google-gemini-base-url"], upstreams["openai-base-url"]) == (google, openai)


def test_only_a_web_address_is_an_encoded_route():
    routes = [A.encode().hex(), b"file:///x".hex(), "ff", "v1", ""]
    assert [EncodedRoutes().get(route) for route in routes] == [A, None, None, None, None]


def test_settings_may_have_comments_and_trailing_commas():
    text = '{"url": "http://a/*b*/,]", // why\n "list": [1, /* two */],}'
    assert parse_settings(text, "text") == {"url": "http://a/*b*/,]", "list": [1]}
