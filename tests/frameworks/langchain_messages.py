"""Run in the frameworks' environment: what comes back of LangChain's messages once the daemon has changed some."""

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from sidecar_client.adapters._langchain_messages import Translation

THINKING = {"type": "thinking", "thinking": "Hm.", "signature": "signed"}
IMAGE = {"type": "image", "base64": "AAAA", "mime_type": "image/png"}
call = {"id": "c", "name": "read", "args": {"path": "é.py"}}
blocks = [THINKING, {"type": "text", "text": "Reading."}, {"type": "tool_use", "id": "c", "name": "read", "input": {}}]
originals = [
    HumanMessage([{"type": "text", "text": "Look."}, IMAGE]),
    AIMessage("Yes.", id="first"),
    AIMessage("Yes.", id="second"),
    AIMessage(blocks, tool_calls=[call], additional_kwargs={"signature": "kept"}),
    ToolMessage("It is long.", tool_call_id="c", status="error"),
]
translation = Translation(originals)
assert list(map(id, translation.back(translation.messages))) == list(map(id, originals))

*_, second, calling, result = translation.messages
shortened = [calling["tool_calls"][0] | {"function": {"name": "read", "arguments": "{}"}}]
summary, reply, called, stub = translation.back(
    [{"role": "user", "content": "So far."}, second, calling | {"tool_calls": shortened}, result | {"content": "[Cut]"}]
)
assert (summary.type, summary.text, reply.id) == ("human", "So far.", "second")
assert called.content == blocks[:2] and called.tool_calls[0]["args"] == {}
assert called.additional_kwargs == {"signature": "kept"}
assert (stub.content, stub.status, originals[-1].content) == ("[Cut]", "error", "It is long.")

[stripped] = translation.back([{name: each for name, each in calling.items() if name != "thinking_blocks"}])
assert stripped.content == "Reading." and stripped.tool_calls[0]["args"] == call["args"]
