"""What another extension gets: the exported API and the language model tools."""

from playwright.sync_api import expect

from tests.editors.vscode.agent import OPTIONS, SUMMARY, turns
from tests.support.vscode import EDITOR_TEST

pytestmark = EDITOR_TEST

OPEN = {"dialect": "openai-chat", "model": {"name": "m", "contextWindow": 20_000, "maxOutputTokens": 0}}


def invoke(window, name, **arguments):
    body = """return vscode.lm.invokeTool(args.name, { input: args.input }).then(
        ({ content }) => content[0].value, (error) => `failed: ${error.message}`)"""
    return window.run(body, name=name, input=arguments)


def test_an_extension_runs_a_session_and_writes_its_summary(window):
    seen = window.run(
        """
        const client = sidecar.connect({ complete: async () => ({ text: args.summary, stopReason: "stop" }) });
        const steps = [];
        client.onNotification("session/compaction", ({ status }) => steps.push(status));
        const { sessionId } = await client.request("session/open", args.open);
        await client.request("session/append", { sessionId, messages: args.messages });
        await client.request("context/compact", { sessionId });
        const { messages } = await client.request("context/prepare", { sessionId });
        await sidecar.follow(sessionId);
        client.dispose();
        return { steps, request: JSON.stringify(messages) };
        """,
        open=OPEN | {"title": "From the API", "options": OPTIONS},
        messages=turns(8),
        summary=SUMMARY,
    )
    assert (seen["steps"][0], seen["steps"][-1]) == ("in_progress", "completed")
    assert SUMMARY in seen["request"]
    expect(window.status).to_contain_text("From the API")


def test_errors_are_typed_and_a_client_may_decide_for_itself(window):
    errors = window.run(
        """
        const client = sidecar.connect({ askUser: false, complete: async () => ({ text: "", stopReason: "stop" }) });
        const { sessionId } = await client.request("session/open", args.open);
        await client.request("session/append", { sessionId, messages: args.messages });
        const failure = (promise) => promise.catch((e) => [sidecar.isError(e), e.reason, e.data?.choices?.length ?? 0]);
        const errors = [
            await failure(client.request("session/status", { sessionId: "absent" })),
            await failure(client.request("context/compact", { sessionId, onFailure: "ask" })),
        ];
        client.dispose();
        return [...errors, await failure(client.request("session/list", {}))];
        """,
        open=OPEN | {"options": OPTIONS},
        messages=turns(8),
    )
    assert errors == [[True, "unknownSession", 0], [True, "needsUserDecision", 2], [True, "unavailable", 0]]


def test_a_prepare_that_needs_a_decision_goes_on_after_it(window):
    window.run(
        """
        const client = sidecar.connect({ complete: async () => ({ text: "", stopReason: "stop" }) });
        const { sessionId } = await client.request("session/open", args.open);
        await client.request("session/append", { sessionId, messages: args.messages });
        state.prepared = client.request("context/prepare", { sessionId }).finally(() => client.dispose());
        """,
        open=OPEN | {"options": OPTIONS | {"onFailure": "ask"}},
        messages=turns(40, words=600),
    )
    window.dialog.get_by_role("button", name="Summarize without a model").click()
    usage = window.run("return (await state.prepared).usage")
    assert usage["used"] < usage["size"]


def test_the_tools_read_the_followed_session(window, session):
    session("context/compact")
    assert "Question 3 on" in invoke(window, "recall_search", query="Question 3")
    assert "Answer 2:" in invoke(window, "recall_read", item=4)
    assert SUMMARY in invoke(window, "recall_segment", number=1)
    assert invoke(window, "recall_segment", number=9).startswith("failed: ")


def test_the_tools_take_the_arguments_that_the_daemon_declares(window, session):
    def shape(schema):
        return schema["required"], {name: each["type"] for name, each in schema["properties"].items()}

    declared = {tool["function"]["name"]: tool["function"]["parameters"] for tool in session("recall/tools")["tools"]}
    registered = window.run("return Object.fromEntries(vscode.lm.tools.map((tool) => [tool.name, tool.inputSchema]))")
    for name, schema in declared.items():
        assert shape(registered[name]) == shape(schema)
