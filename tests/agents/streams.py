"""A reply in each provider's format, whole and as server-sent events."""

import json
from base64 import b64encode
from dataclasses import dataclass


@dataclass(frozen=True)
class Call:
    """`arguments` is an object, or the text of a free-form tool."""

    id: str
    name: str
    arguments: dict | str
    namespace: str | None = None


@dataclass(frozen=True)
class Reply:
    text: str
    call: Call | None = None


def anthropic(reply, number, model, tokens_in, tokens_out):
    """Returns the whole reply and its events, as do the functions below."""
    blocks = [{"type": "text", "text": reply.text}]
    if call := reply.call:
        blocks.append({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments})
    end = {"stop_reason": "tool_use" if call else "end_turn", "stop_sequence": None}
    usage = {"input_tokens": tokens_in, "output_tokens": tokens_out}
    whole = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": model, "usage": usage}
    events = [{"type": "message_start", "message": whole | {"content": [], "usage": usage | {"output_tokens": 1}}}]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        events += [
            {"type": "content_block_start", "index": index, "content_block": block | empty},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    events += [{"type": "message_delta", "delta": end, "usage": usage}, {"type": "message_stop"}]
    return whole | end | {"content": blocks}, _named(events)


def openai_chat(reply, number, model, tokens_in, tokens_out):
    message = {"role": "assistant", "content": reply.text}
    deltas = [dict(message)]
    if call := reply.call:
        function = {"name": call.name, "arguments": json.dumps(call.arguments)}
        message["tool_calls"] = [{"id": call.id, "type": "function", "function": function}]
        deltas.append({"tool_calls": [message["tool_calls"][0] | {"index": 0}]})
    end = {"index": 0, "finish_reason": "tool_calls" if call else "stop"}
    usage = {"prompt_tokens": tokens_in, "completion_tokens": tokens_out, "total_tokens": tokens_in + tokens_out}
    head = {"id": f"chatcmpl-{number}", "created": 1, "model": model}
    chunks = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    chunks += [{"choices": [end | {"delta": {}}]}, {"choices": [], "usage": usage}]
    events = [f"data: {json.dumps(head | {'object': 'chat.completion.chunk'} | chunk)}\n\n" for chunk in chunks]
    whole = head | {"object": "chat.completion", "choices": [end | {"message": message}], "usage": usage}
    return whole, [*events, "data: [DONE]\n\n"]


def openai_responses(reply, number, model, tokens_in, tokens_out):
    text = {"type": "output_text", "text": reply.text, "annotations": []}
    items = [
        {"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": f"sealed-{number}"},
        {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": "completed", "content": [text]},
    ]
    if call := reply.call:
        item = {"call_id": call.id, "name": call.name, "status": "completed"}
        if isinstance(call.arguments, str):
            item |= {"type": "custom_tool_call", "id": f"ctc_{number}", "input": call.arguments}
        else:
            item |= {"type": "function_call", "id": f"fc_{number}", "arguments": json.dumps(call.arguments)}
        items.append(item | ({"namespace": call.namespace} if call.namespace else {}))
    usage = {"input_tokens": tokens_in, "output_tokens": tokens_out, "total_tokens": tokens_in + tokens_out}
    head = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": model}
    events = [{"type": "response.created", "response": head | {"status": "in_progress", "output": []}}]
    for index, item in enumerate(items):
        place, is_message = {"output_index": index}, item["type"] == "message"
        events.append({"type": "response.output_item.added", "item": item | {"content": []} if is_message else item})
        events[-1] |= place
        if is_message:
            part = place | {"item_id": item["id"], "content_index": 0}
            events.append({"type": "response.content_part.added", "part": text | {"text": ""}} | part)
            events.append({"type": "response.output_text.delta", "delta": reply.text} | part)
        events.append({"type": "response.output_item.done", "item": item} | place)
    whole = head | {"status": "completed", "output": items, "usage": usage}
    events.append({"type": "response.completed", "response": whole})
    return whole, _named(event | {"sequence_number": index} for index, event in enumerate(events))


def gemini(reply, number, model, tokens_in, tokens_out):
    parts = [{"text": "**Thinking**\nWhat next?", "thought": True}, {"text": reply.text}]
    if call := reply.call:
        parts.append(
            {"functionCall": {"name": call.name, "args": call.arguments} | ({"id": call.id} if call.id else {})}
        )
    parts[-1]["thoughtSignature"] = b64encode(f"sealed-{number}".encode()).decode()
    usage = {"promptTokenCount": tokens_in, "candidatesTokenCount": tokens_out}
    usage["totalTokenCount"] = tokens_in + tokens_out

    def chunk(some, **end):
        candidate = {"content": {"role": "model", "parts": some}, "index": 0} | end
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": model, "responseId": f"r{number}"}

    chunks = [*(chunk([part]) for part in parts[:-1]), chunk(parts[-1:], finishReason="STOP")]
    return chunk(parts, finishReason="STOP"), [f"data: {json.dumps(each)}\r\n\r\n" for each in chunks]


def _named(events):
    return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events]


FORMATS = {"anthropic": anthropic, "openai-chat": openai_chat, "openai-responses": openai_responses, "gemini": gemini}
