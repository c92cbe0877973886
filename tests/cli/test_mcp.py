"""`sidecar mcp`, through the official client."""

import pytest
from mcp import Client, StdioServerParameters

from tests.cli.shell import compacted
from tests.support.places import SIDECAR, isolated_environment

pytestmark = pytest.mark.anyio


def agent(shell, *chats, **options):
    arguments = ["mcp", *(chat.id for chat in chats)]
    return Client(
        StdioServerParameters(command=SIDECAR, args=arguments, env=isolated_environment(shell.home)), **options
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
