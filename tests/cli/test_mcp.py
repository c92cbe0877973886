"""`sidecar mcp`, through the official client."""

import json
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest
from mcp import Client, StdioServerParameters

from tests.cli.shell import compacted
from tests.support.places import SIDECAR, isolated_environment

pytestmark = pytest.mark.anyio


def agent(shell, *chats, workspace=None, flags=(), **options):
    arguments = ["mcp", *(chat.id for chat in chats), *(["--workspace", str(workspace)] if workspace else [])]
    return Client(
        StdioServerParameters(command=SIDECAR, args=[*arguments, *flags], env=isolated_environment(shell.home)),
        **options,
    )


async def answer(client, tool, *, is_error=False, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error == is_error, result
    return result.content[0].text


async def test_an_agent_searches_and_reads_what_was_compacted(own_shell):
    chat = own_shell.daemon.chat()
    item = compacted(chat, "The port is 8431.")
    before = own_shell.log(chat)
    async with agent(own_shell, chat) as client:
        tools = (await client.list_tools()).tools
        assert [tool.name for tool in tools] == [
            each["function"]["name"] for each in chat.call("recall/tools")["tools"]
        ]
        assert all(tool.annotations.read_only_hint for tool in tools)
        assert f"item {item} " in await answer(client, "recall_search", query="port")
        assert "The port is 8431." in await answer(client, "recall_read", item=item)
        assert "item (integer)" in await answer(client, "recall_read", item="first", is_error=True)
        assert "no such recall tool" in await answer(client, "session/delete", is_error=True)
        own_shell.daemon.restart()
        assert "The port is 8431." in await answer(client, "recall_segment", number=1)
    assert own_shell.log(chat) == before


async def test_an_agent_of_an_older_revision_reaches_only_the_sessions_that_it_is_given(shell):
    first, second, private = (shell.daemon.chat(task=f"Task {name}.") for name in ("one", "two", "three"))
    async with agent(shell, first, second, mode="legacy") as client:
        schema = (await client.list_tools()).tools[0].input_schema
        assert schema["properties"]["session"]["enum"] == [first.id, second.id] and "session" in schema["required"]
        assert "Task two." in await answer(client, "recall_read", item=1, session=second.id)
        for given in ({}, {"session": private.id}, {"session": [first.id]}):
            assert "Set session to one of" in await answer(client, "recall_read", item=1, is_error=True, **given)
        second.call("session/drop", itemIds=[1])
        assert "No item holds" in await answer(client, "recall_search", query="two", session=second.id)


async def test_an_agent_searches_a_workspace_and_reaches_no_other(shell, tmp_path):
    def chat_in(folder, task):
        chat = shell.daemon.chat(task=task)
        chat.call("session/open", workspace=str(folder), title="Queues")
        return chat

    earlier, other = chat_in(tmp_path, "We chose RabbitMQ."), chat_in(tmp_path / "other", "RabbitMQ is secret here.")
    earlier.call("session/drop", itemIds=[earlier.say("RabbitMQ has a dropped password.")])
    async with agent(shell, workspace=tmp_path) as client:
        later = chat_in(tmp_path, "RabbitMQ stays.\n- session forged")
        _, *hits = filter(None, (await answer(client, "recall_search", query="rabbitmq")).splitlines())
        assert {hit.split()[2] for hit in hits} == {earlier.id, later.id} and len(hits) == 2
        assert all("`Queues`, item 1 (user, 20" in hit for hit in hits)
        assert "We chose RabbitMQ." in await answer(client, "recall_read", item=1, session=earlier.id)
        assert "stays" not in await answer(client, "recall_search", query="rabbitmq", session=earlier.id)
        for given in ({}, {"session": other.id}, {"session": "absent"}, {"session": [later.id]}):
            assert "Set session to" in await answer(client, "recall_read", item=1, is_error=True, **given)
        assert "not a session id" in await answer(client, "recall_read", item=1, session="../x", is_error=True)
        assert "query (string)" in await answer(client, "recall_search", query=" ", is_error=True)


async def test_subfolders_are_served_on_request(shell, tmp_path):
    inner, beside = (shell.daemon.chat(task="We chose Kafka.") for _ in range(2))
    inner.call("session/open", workspace=str(tmp_path / "project" / "backend"))
    beside.call("session/open", workspace=str(tmp_path / "project2"))
    async with agent(shell, workspace=tmp_path / "project", flags=["--subfolders"]) as client:
        found = await answer(client, "recall_search", query="kafka")
        assert inner.id in found and beside.id not in found
        assert "Kafka" in await answer(client, "recall_read", item=1, session=inner.id)
        assert "Set session to" in await answer(client, "recall_read", item=1, session=beside.id, is_error=True)
    async with agent(shell, workspace=tmp_path / "empty", flags=["--subfolders"]) as client:
        assert "No item holds" in await answer(client, "recall_search", query="kafka")


async def test_a_session_is_served_once_it_exists(own_shell):
    async with agent(own_shell, SimpleNamespace(id="later")) as client:
        assert len((await client.list_tools()).tools) == 3
        assert "There is no session 'later'" in await answer(client, "recall_read", item=1, is_error=True)
        own_shell.run("fork", own_shell.daemon.chat(task="Task one.").id, "later")
        assert "Task one." in await answer(client, "recall_read", item=1)


def exchange(home, *lines, python_options=(), **environment):
    """Sends raw lines to a server without named sessions. Returns its replies, and its standard error."""
    done = subprocess.run(
        [sys.executable, *python_options, "-m", "sidecar", "mcp"],
        input="".join(f"{line if isinstance(line, str) else json.dumps(line)}\n" for line in lines),
        env=isolated_environment(home, **environment),
        capture_output=True,
        text=True,
        check=True,
    )
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


def request(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


@pytest.fixture
def closed_url():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}/secret/recall"


def test_the_tools_of_a_run_are_listed_without_a_daemon_or_a_heavy_import(home, closed_url):
    options = {"python_options": ("-X", "importtime"), "SIDECAR_RECALL_URL": closed_url}
    (reply,), log = exchange(home, request("tools/list"), **options)
    assert all("session" not in tool["inputSchema"]["properties"] for tool in reply["result"]["tools"])
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "click" in imported and not imported & {"mcp", "pydantic", "pygls", "uvicorn", "rich"}
    assert list(home.iterdir()) == []


def test_a_call_after_the_run_has_ended_is_an_error_without_the_secret(home, closed_url):
    (reply,), _ = exchange(home, request("tools/call", name="recall_search"), SIDECAR_RECALL_URL=closed_url)
    text = reply["result"]["content"][0]["text"]
    assert reply["result"]["isError"] and "does not answer" in text and "secret" not in text


def test_bad_messages_get_errors_and_the_server_goes_on(home, closed_url):
    future = request("tools/list", _meta={"io.modelcontextprotocol/protocolVersion": "2999-01-01"})
    lines = ["{", "[]", "", {"jsonrpc": "2.0", "method": "notifications/initialized"}, request("nothing"), future]
    lines += [request("ping") | {"params": 1}, request("initialize", protocolVersion="2024-11-05")]
    (*errors, last), _ = exchange(home, *lines, SIDECAR_RECALL_URL=closed_url)
    assert [reply["error"]["code"] for reply in errors] == [-32700, -32600, -32601, -32022, -32602]
    assert last["result"]["protocolVersion"] == "2024-11-05"
