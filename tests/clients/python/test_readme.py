"""The README's code, run as it stands."""

import json
import re
import textwrap

import anyio
import openai
import pytest

import sidecar_client
from tests.clients.python.provider import Provider
from tests.support.places import ROOT

README = (ROOT / "clients/python/README.md").read_text()
LOOPS = dict(zip(("openai-chat", "anthropic"), re.findall(r"```diff\n(.*?)```", README, re.DOTALL), strict=True))
EXAMPLES = re.findall(r"```python\n(.*?)```", README, re.DOTALL)
WINDOW = 16_000
SCRIPT = [
    *(("read", {"number": number}) for number in range(30)),
    ("recall_search", {"query": "secret of file 0:"}),
    "Done.",
]
SCHEMA = {"type": "object", "properties": {"number": {"type": "integer"}}}
TOOLS = {
    "openai-chat": {"type": "function", "function": {"name": "read", "parameters": SCHEMA}},
    "anthropic": {"name": "read", "input_schema": SCHEMA},
}


def run_tool(name, arguments):
    assert name == "read"
    lines = [f"Line {line} of file {arguments['number']} says nothing." for line in range(120)]
    return "\n".join([*lines[:60], f"The secret of file {arguments['number']}: plums.", *lines[60:]])


def run(dialect, provider, *, without):
    code = "\n".join(line[1:] for line in LOOPS[dialect].splitlines() if not line.startswith(without))
    names = {"llm": provider.sdk(dialect), "json": json, "run_tool": run_tool, "system": "Be brief."}
    names |= {"messages": [{"role": "user", "content": "Read the files."}], "tools": [TOOLS[dialect]]}
    exec(code, names)
    return names["messages"]


@pytest.mark.parametrize("dialect", LOOPS)
def test_a_loop_gains_at_most_ten_lines(dialect):
    added = [line for line in LOOPS[dialect].splitlines() if line.startswith("+")]
    assert 0 < len(added) <= 10 and not any(";" in line or len(line) > 120 for line in added)


@pytest.mark.parametrize("dialect", LOOPS)
def test_the_plain_loop_overflows(dialect):
    with Provider(SCRIPT, WINDOW) as provider, pytest.raises(Exception, match=str(WINDOW)):
        run(dialect, provider, without="+")
    assert len(provider.requests) > 3


@pytest.mark.parametrize("dialect", LOOPS)
def test_with_the_added_lines_it_finishes(dialect, shared_daemon, monkeypatch):
    monkeypatch.setenv("SIDECAR_PRUNING", "off")
    with Provider(SCRIPT, WINDOW) as provider:
        messages = run(dialect, provider, without="-")
    assert len(messages) == 2 * len(SCRIPT)
    assert provider.overflows and provider.summaries
    before_recall, after_recall = map(json.dumps, provider.requests[-2:])
    assert "file 0: plums" not in before_recall and "file 0: plums" in after_recall
    assert all("Read the files." in json.dumps(request) for request in provider.requests)


def test_the_wrapped_client_answers(shared_daemon, monkeypatch):
    names = {"wrap": sidecar_client.wrap, "openai": openai, "messages": [{"role": "user", "content": "Hello."}]}
    with Provider(["Done."]) as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        exec(EXAMPLES[0], names)
    with names["llm"] as llm:
        assert names["reply"].choices[0].message.content == "Done."
        assert sidecar_client.sidecar_of(llm).session.status().items == 1


def test_the_other_examples_run(shared_daemon, capsys):
    _, blocking, awaiting = EXAMPLES
    names = {name: getattr(sidecar_client, name) for name in sidecar_client.__all__}
    exec(f"{blocking}\nasync def main():\n{textwrap.indent(awaiting, '    ')}", names)
    anyio.run(names["main"])
    assert capsys.readouterr().out == "The staging port is 8443.\n1 The staging port is 8443.\n"
