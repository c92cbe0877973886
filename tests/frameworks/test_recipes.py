"""The code in docs/frameworks.md, run in each real framework on a task of several windows."""

import json
import os
import re
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.agents.rig import provider_in
from tests.agents.sandbox import sandbox_in
from tests.clients.python import long_task
from tests.frameworks.install import installed
from tests.support.places import ROOT, SIDECAR

pytestmark = [pytest.mark.framework, pytest.mark.timeout(900)]

KEY = "key-for-the-test"
RECIPES = dict(re.findall(r"## ([^\n]+)\n\n```python\n(.*?)```", (ROOT / "docs/frameworks.md").read_text(), re.DOTALL))
ENVIRONMENT = {
    "PYTHONPATH": os.pathsep.join([str(ROOT / "clients/python"), str(ROOT / "protocol")]),
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "OPENAI_AGENTS_DISABLE_TRACING": "true",
    "OTEL_SDK_DISABLED": "true",
}
SET_UP = f'''
import asyncio, json
from pathlib import Path
task = {long_task.TASK!r}
def read_log(number: int) -> str:
    """Reads one log."""
    return Path(f"{{number}}.log").read_text()
'''
KNOWN = f"context_window={long_task.WINDOW}"
CLAUDE = "claude-haiku-4-5"
CHAT_OPENAI = "from langchain_openai import ChatOpenAI\nmodel = ChatOpenAI(model='gpt-4.1', use_responses_api={})"
LITELLM_TOOLS = """
schema = {"type": "object", "properties": {"number": {"type": "integer"}}}
tools = [{"type": "function", "function": {"name": "read_log", "parameters": schema}}]
"""


class Case(NamedTuple):
    """`changes` replace texts of the recipe. Unless they give the window, it is learned from one refusal."""

    recipe: str
    dialect: str
    before: str = ""
    changes: tuple = ()
    streams: bool = False


def run_async(body):
    return "async def main():\n" + "".join(f"    {line}\n" for line in body) + "answer = asyncio.run(main())\n"


CASES = {
    "langchain": Case("LangChain", "openai-chat", CHAT_OPENAI.format(False)),
    "langchain-responses": Case("LangChain", "openai-responses", CHAT_OPENAI.format(True)),
    "langchain-claude-streaming": Case(
        "LangChain",
        "anthropic",
        "from langchain_anthropic import ChatAnthropic\nfrom langgraph.checkpoint.memory import InMemorySaver\n"
        f"model = ChatAnthropic(model='{CLAUDE}', max_tokens=2000)",
        (
            (r"Middleware\(\)", f"Middleware(lambda request: request.runtime.execution_info.thread_id, {KNOWN})"),
            ("middleware=", "system_prompt='Be brief.', checkpointer=InMemorySaver(), middleware="),
            (
                "answer = .*",
                run_async(
                    [
                        "given, config = {'messages': [task]}, {'configurable': {'thread_id': 'thread-1'}}",
                        "chunks = [each async for each, _ in agent.astream(given, config, stream_mode='messages')]",
                        "assert not any('Goal:' in each.text for each in chunks if each.type != 'tool')",
                        "return (await agent.aget_state(config)).values['messages'][-1].text",
                    ]
                ),
            ),
        ),
        streams=True,
    ),
    "agents": Case("OpenAI Agents SDK", "openai-responses"),
    "agents-chat-streaming": Case(
        "OpenAI Agents SDK",
        "openai-chat",
        "import agents, httpx\nagents.set_default_openai_api('chat_completions')",
        (
            (r"AsyncOpenAI\(\)", f"AsyncOpenAI(http_client=httpx.AsyncClient()), {KNOWN}"),  # Not httpx2.
            (
                "answer = .*",
                run_async(
                    [
                        "result = Runner.run_streamed(agent, task, max_turns=100, session=agents.SQLiteSession('s'))",
                        "async for _ in result.stream_events(): pass",
                        "return result.final_output",
                    ]
                ),
            ),
        ),
        streams=True,
    ),
    "pydantic-ai": Case("Pydantic AI", "openai-chat"),
    "pydantic-ai-claude-streaming": Case(
        "Pydantic AI",
        "anthropic",
        "from anthropic import AsyncAnthropic\nfrom pydantic_ai.models.anthropic import AnthropicModel\n"
        "from pydantic_ai.providers.anthropic import AnthropicProvider\n"
        "async def watch(_, events):\n    async for _ in events: pass",
        (
            (r"AsyncOpenAI\(\)", f"AsyncAnthropic(), {KNOWN}"),
            ("model = .*", f"model = AnthropicModel('{CLAUDE}', provider=AnthropicProvider(anthropic_client=llm))"),
            (r"run_sync\(task", "run_sync(task, event_stream_handler=watch"),
        ),
        streams=True,
    ),
    "litellm": Case("LiteLLM", "openai-chat", f"model = 'openai/gpt-4.1'{LITELLM_TOOLS}"),
    "litellm-claude-streaming": Case(
        "LiteLLM",
        "anthropic",
        f"model = 'anthropic/{CLAUDE}'{LITELLM_TOOLS}"
        "async def streamed(**arguments):\n"
        f"    stream = await completion(**arguments, stream=True, max_tokens=2000, api_key='{KEY}')\n"
        "    return litellm.stream_chunk_builder([each async for each in stream])\n"
        "runner = asyncio.Runner()",
        (
            (r"litellm\.completion", f"litellm.acompletion, {KNOWN}"),
            (r":= completion(\(.*?\))", r":= runner.run(streamed\1)"),
        ),
        streams=True,
    ),
}


def program_of(case):
    code = RECIPES[case.recipe]
    for pattern, replacement in case.changes:
        code, count = re.subn(pattern, replacement, code)
        assert count == 1, f"the recipe has no {pattern}"
    return f"{SET_UP}\n{case.before}\n{code}\nprint(answer)\n"


def test_every_recipe_is_run_as_it_stands():
    assert {case.recipe for case in CASES.values() if not case.changes} == RECIPES.keys()


def test_langchains_messages_keep_what_the_daemon_did_not_change(tmp_path):
    with sandbox_in(tmp_path, tmp_path / "sidecar", []) as sandbox:
        sandbox.environment |= ENVIRONMENT
        done = sandbox.run(installed(), Path(__file__).with_name("langchain_messages.py"))
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", CASES)
def test_a_long_task_goes_through_two_compactions_and_a_recall(name, tmp_path):
    case, python = CASES[name], installed()
    with (
        sandbox_in(tmp_path, tmp_path / "sidecar", [Path(SIDECAR).parent]) as sandbox,
        provider_in(sandbox, long_task.model(), long_task.WINDOW) as provider,
    ):
        sandbox.environment |= ENVIRONMENT | {
            "OPENAI_BASE_URL": f"{provider.url}/v1",
            "ANTHROPIC_BASE_URL": provider.url,
            "OPENAI_API_KEY": KEY,
            "ANTHROPIC_API_KEY": KEY,
        }
        for number in range(long_task.LOGS):
            sandbox.write(f"project/{number}.log", long_task.read_log(number))
        try:
            done = sandbox.run(python, sandbox.write("project/agent.py", program_of(case)), timeout=300)
            sessions = json.loads(sandbox.run(SIDECAR, "list", "--json").stdout)
        finally:
            sandbox.run(SIDECAR, "stop")
    # Kept in the test's folder, to read after a failure.
    (tmp_path / "requests.json").write_text(json.dumps([each.body for each in provider.requests], indent=1))

    assert done.stdout.endswith("Finished review.\n"), done.stderr[-4000:]
    assert done.stderr == ""
    long_task.check(provider, overflows=0 if KNOWN in program_of(case) else 1)
    turns = long_task.turns_of(provider)
    assert {(each.dialect, bool(each.body.get("stream"))) for each in turns} == {(case.dialect, case.streams)}
    [session] = sessions
    assert session["compactions"] >= 2
    assert KEY not in (tmp_path / "sidecar/sessions" / session["sessionId"] / "updates.jsonl").read_text()
    if "thread_id" in program_of(case):
        assert session["sessionId"] == "thread-1"
    if name == "litellm":
        assert not any("cache_control" in json.dumps(each.body) for each in turns)
    if name == "litellm-claude-streaming":
        ends = [each.messages[-1]["content"][-1] for each in turns]
        assert all("cache_control" in block and "cache_control" not in str(block.get("content")) for block in ends)
