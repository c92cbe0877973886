"""What only Gemini's API has: a key in the URL, `countTokens`, and two spellings. Also with Google's own SDK."""

import json
import re

import pytest
from google import genai
from google.genai import errors, types

from sidecar.proxy.upstream import Address
from tests.agents.streams import Call, Reply
from tests.proxy import rig
from tests.proxy.rig import KEY, SUMMARY, asks_for_summary
from tests.support.host import files_holding, prose, until


def sdk(url):
    options = types.HttpOptions(base_url=url, client_args={"trust_env": False})
    return genai.Client(api_key=KEY, vertexai=False, http_options=options)


def test_a_chat_of_googles_sdk_outlives_two_compactions(proxy):
    prompt, read = "Read the logs with Google's SDK.", types.FunctionDeclaration(name="read")
    config = {"system_instruction": rig.SYSTEM, "tools": [types.Tool(function_declarations=[read])]}
    with sdk(proxy.url) as client:
        chat, message = client.chats.create(model="gemini-3-pro-preview", config=config), prompt
        for number in range(30):
            proxy.upstream.model.next = [Reply(prose(600), Call(None, "read", {"path": f"{number}.log"}))]
            if number % 2:
                *_, reply = chat.send_message_stream(message)
            else:
                reply = chat.send_message(message)
            assert reply.function_calls[0].args == {"path": f"{number}.log"}
            message = types.Part.from_function_response(name="read", response={"output": prose(300)})
    last = [each for each in proxy.upstream.requests if not asks_for_summary(each)][-1]
    assert SUMMARY in last.text and prompt in last.text and last.headers["x-goog-api-key"] == KEY
    (row,) = (row for row in proxy.sessions().values() if row.title == prompt)
    assert row.compactions >= 2 and row.model.name == "gemini-3-pro-preview"


def test_googles_sdk_reads_the_proxys_errors(proxy):
    with sdk(proxy.url + "x") as client, pytest.raises(errors.ClientError) as raised:
        client.models.generate_content(model="m", contents="Hello.")
    assert (raised.value.code, raised.value.status) == (403, "PERMISSION_DENIED")
    assert "whole base URL" in raised.value.message


@pytest.mark.parametrize("envelope", [None, "generateContentRequest", "generate_content_request"])
def test_count_tokens_counts_the_compacted_history_and_stores_nothing(proxy, envelope):
    agent = proxy.agent("gemini")
    agent.work_until_compacted()
    stored, body = proxy.transcript(agent), agent.body([*agent.messages, *agent.build.reply("Done.")])
    body = {envelope: body | {"model": "models/test-model"}} if envelope else {"contents": body["contents"]}
    response = proxy.http.post(f"{proxy.url}/v1beta/models/test-model:countTokens", json=body)
    sent = next(each.body for each in reversed(proxy.upstream.requests) if each.endpoint == "countTokens")
    assert list(sent) == (["generateContentRequest"] if envelope else ["contents"])
    assert "<conversation-summary" in json.dumps(sent) and response.json()["totalTokens"] < rig.WINDOW
    assert proxy.transcript(agent) == stored


def test_a_summary_call_has_its_own_cap_and_no_forced_call_in_either_spelling(proxy):
    agent = proxy.agent("gemini")
    agent.fields = {"model": "test-model", "tools": rig.TOOLS["gemini"]} | {
        "system_instruction": {"parts": [{"text": rig.SYSTEM}]},
        "generation_config": {"max_output_tokens": 777, "temperature": 0.5, "stop_sequences": ["END"]},
        "tool_config": {"function_calling_config": {"mode": "ANY"}},
    }
    assert agent.work_until_compacted().system == agent.fields["system_instruction"]
    body = agent.received(summaries=True)[0].body
    assert body.keys() == {"contents", "systemInstruction", "tools", "generationConfig"}
    assert body["generationConfig"].keys() == {"temperature", "maxOutputTokens"}
    assert proxy.session_of(agent).model.max_output_tokens == 777


def test_gemini_clis_requests_without_its_tools_start_no_session(proxy):
    agent, before = proxy.agent("gemini", headers={"user-agent": "GeminiCLI/0.72.0"}), proxy.sessions().keys()
    agent.answer_and_ask("How hard is this?")
    for tools in (None, [{"googleSearch": {}}]):
        assert agent.send(tools=tools).messages == agent.messages
    assert proxy.sessions().keys() == before


def test_gemini_clis_resume_with_a_new_context_and_no_signatures_keeps_the_summary(proxy):
    agent = proxy.agent("gemini")
    agent.messages[0]["parts"].insert(0, {"text": "<session_context>Monday. Use tabs.</session_context>"})
    assert SUMMARY in agent.work(800, rounds=20, thinking="Hm.").text
    resumed = re.sub(r'(?<="thoughtSignature": ")\w+', "skip_thought_signature_validator", json.dumps(agent.messages))
    agent.messages = json.loads(resumed.replace("Monday", "Tuesday"))
    agent.answer_and_ask("Go on.")
    request = agent.send()
    assert SUMMARY in request.text and request.text.count("Use tabs.") == 1
    assert proxy.session_of(agent).items == len(agent.messages)
    later = agent.work(800, rounds=20).text
    assert later.count("<session_context>") == later.count("Use tabs.</session_context>") == 1


@pytest.mark.parametrize("query", [f"?key={KEY}", ""])
def test_a_key_goes_to_the_provider_only_even_if_an_error_quotes_it(own_proxy, query):
    def objection(request):
        message = f"Bad contents[{len(request.messages) - 1}] at {request.path} for consumer 'api_key:{KEY}'"
        is_refused = asks_for_summary(request) or "Refuse this" in request.text
        return is_refused and (400, {"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}})

    agent = own_proxy.agent("gemini", headers={"authorization": "", "x-goog-api-key": "" if query else KEY})
    own_proxy.upstream.objection = objection
    for _ in range(16):
        agent.add_round(800)
        assert agent.send(suffix=query).path.endswith(query)
    until(lambda: "no summary" in own_proxy.stderr)
    assert agent.received(summaries=True)[0].path.endswith(query)
    agent.add_round(text="Refuse this.")
    agent.send(suffix=query)
    with own_proxy.editor() as editor:
        told = repr(editor.session(own_proxy.session_of(agent).session_id).status())
    assert files_holding(own_proxy.home, KEY) == [] and KEY not in told


def test_the_daemon_gets_an_error_without_the_keys_that_it_quotes():
    headers = [(b"authorization", b"Bearer first-token"), (b"x-goog-api-key", b"second-key"), (b"api-key", b"key")]
    address = Address("http://host.invalid?key=third-key", "/m:generateContent", "alt=sse&key=fourth%2Fkey", headers)
    error = "No key first-token, second-key, third-key, fourth/key or ?alt=sse&key=fourth%2Fkey."
    assert address.without_keys(error) == "No key [key], [key], [key], [key] or ?alt=sse&key=[key]."
