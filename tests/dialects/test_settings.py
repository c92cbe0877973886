import json

import pytest

from sidecar.dialects.settings import fit_settings, thinking_budget
from tests.support.core import Host


@pytest.mark.parametrize(
    "choice",
    [
        "required",
        {"type": "any"},
        {"type": "tool", "name": "f"},
        {"type": "function", "function": {"name": "f"}},
        {"type": "allowed_tools", "mode": "required", "tools": []},
        {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": []}},
        {"type": "web_search"},
    ],
)
def test_a_summary_call_forces_no_tool(choice):
    settings = {"tool_choice": choice, "function_call": {"name": "f"}, "extra_body": {"tool_choice": choice, "a": 1}}
    assert fit_settings(settings) == {"extra_body": {"a": 1}}


@pytest.mark.parametrize("choice", ["auto", "none", {"type": "auto"}, {"type": "allowed_tools", "mode": "auto"}])
def test_a_free_choice_stays_for_the_cache(choice):
    assert fit_settings({"tool_choice": choice}) == {"tool_choice": choice}


def test_thinking_counts_in_extra_body_too():
    assert thinking_budget({"extra_body": {"thinking": {"budget_tokens": 2000}}}) == 2000


def test_credentials_are_not_stored():
    host, schema = Host("openai-responses"), {"properties": {"api_key": {"type": "string"}}}
    host.user("Hello.")
    servers = {"mcp_servers": [{"name": "s", "authorization_token": "KEY"}]}
    settings = servers | {"api_key": "KEY", "extra_headers": {"a": "KEY"}, "extra_query": {"a": "KEY"}}
    tools = [{"type": "mcp", "authorization": "KEY", "headers": {"a": "KEY"}}, {"name": "f", "parameters": schema}]
    for _ in range(2):
        assert not host.prepare(tools=tools, settings=settings | {"extra_body": servers}).rewrite
    kept = {"mcp_servers": [{"name": "s"}]}
    assert json.loads(bytes(host.session.frame.settings)) == kept | {"extra_body": kept}
    assert json.loads(bytes(host.session.frame.tools)) == [{"type": "mcp"}, tools[1]]


def test_a_local_servers_output_constraints_are_not_repeated():
    constraints = {"grammar": 'root ::= "yes"', "guided_json": {}, "structured_outputs": {}, "n_predict": 5}
    assert fit_settings({"top_k": 5, "extra_body": constraints} | constraints) == {"top_k": 5, "extra_body": {}}
