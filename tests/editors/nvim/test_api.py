"""What an agent plugin uses."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.editors.nvim.rig import OPTIONS, SUMMARY, open_own_session
from tests.support.nvim import PLUGIN

pytestmark = pytest.mark.editor

AWKWARD = {
    "empty": [{}, [], [{}], {"a": {}}, {"": []}],
    "nulls": [None, {"a": None}, [None, 1, None]],
    "integers": [2**53, 2**53 + 1, -(2**53) - 1, 123456789012345, 2**63 - 1, 2**64 - 1, 0],
    "floats": [0.1, 1 / 3, 1e-300, 1.7976931348623157e308, 1798189263.6066942],
    "text": ['\\"12345678901234567890', "\\", "nul\0 /   😀"],
}
JSON_VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**70), 2**70)
    | st.floats(-1e15, 1e15)
    | st.text('"\\-0é\0')
    | st.sampled_from(["9" * 20, 2**53 + 1]),
    lambda inner: st.lists(inner) | st.dictionaries(st.text('"\\a1'), inner),
)


def test_json_survives_the_trip_through_lua(nvim, agent):
    message = {"role": "user", "content": "Hi", "vendor": AWKWARD}
    agent.open()
    agent.call("session/append", messages=[message], info=[{"meta": AWKWARD}])
    nvim.lua("""
        local session = assert(sidecar.open({ sessionId = "demo" }))
        local page = assert(session:read())
        assert(session:append({ messages = page.messages, info = { { meta = page.info[1].meta } } }))
    """)
    page = agent.call("transcript/read")
    assert page["messages"] == [message, message]
    assert page["info"][1]["meta"] == AWKWARD


def test_any_json_is_decoded_and_encoded_unchanged(nvim):
    @settings(max_examples=200)
    @given(JSON_VALUES)
    def check(value):
        assert json.loads(nvim.lua("return sidecar.json.encode(sidecar.json.decode(...))", json.dumps(value))) == value

    check()


@pytest.mark.parametrize("value", ["0/0", "{ 1, nil, 3 }", "print", "sidecar.json.raw('{')"])
def test_what_is_not_json_is_refused_at_the_call(nvim, value):
    open_own_session(nvim)
    append = f"session:append({{ messages = {{ {{ role = 'user', content = 'x', extra = {value} }} }} }})"
    assert nvim.lua(f"return pcall(function() {append} end)") is False
    assert nvim.lua("return session:status().items") == 0


def test_the_example_in_the_help_runs(nvim):
    example = (PLUGIN / "doc/sidecar.txt").read_text().split("`call_model` is yours: >lua")[1].split("\n<")[0]
    nvim.lua("""
        function call_model(messages)
          sent = messages
          return { role = "assistant", content = "Hello" }, { prompt_tokens = 9, completion_tokens = 1 }
        end
    """)
    nvim.lua(example)
    nvim.wait("sidecar.current() and sidecar.current():status().items == 2")
    assert nvim.lua("return { sent, notices }") == ['[{"content":"Hi","role":"user"}]', []]


def test_an_error_is_the_same_in_each_way_of_calling(nvim):
    nvim.lua("""
        local params = { sessionId = "nowhere" }
        reasons = { select(2, sidecar.open(params)).reason }
        sidecar.open(params, function(err) table.insert(reasons, err.reason) end)
        sidecar.async(function() table.insert(reasons, select(2, sidecar.open(params)).reason) end)
        assert(#reasons == 1, "only the first call blocks")
    """)
    assert nvim.wait("#reasons == 3 and reasons") == ["unknownSession"] * 3


def test_a_request_can_be_cancelled(following, agent):
    agent.may_answer.clear()
    following.lua("cancel = sidecar.current():compact(function(err) failure = err end)")
    following.status_line("compacting…")
    following.lua("cancel()")
    assert following.wait("failure and failure.reason") == "cancelled"


def test_an_offered_model_writes_only_its_own_sessions_summaries(nvim, agent):
    for name in ("demo", "watched"):
        agent.open(sessionId=name)
        for _ in range(8):
            agent.call("session/append", sessionId=name, messages=[{"role": "user", "content": "Check it. " * 90}])
        agent.call("session/close", sessionId=name)
    summarizers = nvim.lua(
        """
        local summary, options = ...
        local function complete(_, reply)
          vim.schedule(function() reply(nil, { text = summary, stopReason = "stop" }) end)
        end
        assert(sidecar.open({ sessionId = "demo" }))
        local own = assert(sidecar.open({ sessionId = "demo", options = options, complete = complete }))
        local watched = assert(sidecar.open({ sessionId = "watched" }))
        return { assert(own:compact()).summary.summarizer, assert(watched:compact()).summary.summarizer }
        """,
        SUMMARY,
        OPTIONS,
    )
    assert summarizers[0].startswith("client") and summarizers[1] == "extractive"
    assert nvim.lua("return events").count("SidecarCompaction completed") == 2


def test_a_wrong_option_is_named(nvim):
    assert 'no option "command"' in nvim.lua("return select(2, pcall(sidecar.setup, { command = 'x' }))")
    assert "a list of strings" in nvim.lua("return select(2, pcall(sidecar.setup, { cmd = 'sidecar' }))")
