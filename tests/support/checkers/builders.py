"""Small messages in each dialect, behind one interface: `BUILDERS[dialect_name]`.

A call is `(id, name, arguments)` with the arguments as a dict. `thinking` is text, or for Anthropic a whole block.
"""

import base64
import json
import struct
import zlib
from itertools import count

_item_numbers = count(1)


def png(width=64, height=64, size=0):
    """Base64 of a PNG header, padded to about `size` characters."""
    header = b"\x89PNG\r\n\x1a\n" + struct.pack(">I4sII5B", 13, b"IHDR", width, height, 8, 2, 0, 0, 0)
    return base64.b64encode(header.ljust(size * 3 // 4, b"\0")).decode()


def _data_url(image):
    return f"data:image/png;base64,{image or png()}"


class _Builder:
    def system(self, text):
        return {"role": "system", "content": text}

    def user(self, text):
        return {"role": "user", "content": text}

    def user_with_image(self, text, image=None):
        return {"role": "user", "content": [self.text_part(text), self.image_part(image)]}

    def text_part(self, text):
        return {"type": "text", "text": text}


class Chat(_Builder):
    def image_part(self, image=None):
        return {"type": "image_url", "image_url": {"url": _data_url(image)}}

    def reply(self, text="", calls=(), thinking=None):
        message = {"role": "assistant", "content": text or None}
        if thinking:
            message["reasoning_content"] = thinking
        if calls:
            message["tool_calls"] = [
                {"id": call_id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
                for call_id, name, arguments in calls
            ]
        return [message]

    def result(self, call_id, text):
        return {"role": "tool", "tool_call_id": call_id, "content": text}


class Anthropic(_Builder):
    def image_part(self, image=None):
        return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": image or png()}}

    def reply(self, text="", calls=(), thinking=None):
        if thinking and isinstance(thinking, str):
            thinking = {"type": "thinking", "thinking": thinking, "signature": f"sig{zlib.crc32(thinking.encode())}"}
        blocks = [thinking, self.text_part(text) if text else None]
        blocks += [{"type": "tool_use", "id": call_id, "name": name, "input": each} for call_id, name, each in calls]
        return [{"role": "assistant", "content": [block for block in blocks if block]}]

    def result(self, call_id, text):
        return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": text}]}


class Responses(_Builder):
    def text_part(self, text):
        return {"type": "input_text", "text": text}

    def image_part(self, image=None):
        return {"type": "input_image", "image_url": _data_url(image), "detail": "auto"}

    def reply(self, text="", calls=(), thinking=None):
        items = []
        if thinking:
            summary = [{"type": "summary_text", "text": thinking}]
            item_id = f"rs_{next(_item_numbers):08}"
            items.append({"type": "reasoning", "id": item_id, "summary": summary, "encrypted_content": "gAAAAB"})
        if text:
            items.append({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]})
        return items + [
            {"type": "function_call", "call_id": call_id, "name": name, "arguments": json.dumps(arguments)}
            for call_id, name, arguments in calls
        ]

    def result(self, call_id, text):
        return {"type": "function_call_output", "call_id": call_id, "output": text}


class Gemini(_Builder):
    """A result names its function: that of the newest call with its id. A call whose id is its name has no id."""

    def __init__(self):
        self._names = {}

    def _message(self, role, content):
        return {"role": role, "parts": [self.text_part(content)] if isinstance(content, str) else content or []}

    def system(self, text):
        return self._message("system", text)

    def user(self, text):
        return self._message("user", text)

    def user_with_image(self, text, image=None):
        return self.user([self.text_part(text), self.image_part(image)])

    def text_part(self, text):
        return {"text": text}

    def image_part(self, image=None):
        return {"inlineData": {"mimeType": "image/png", "data": image or png()}}

    def reply(self, text="", calls=(), thinking=None):
        self._names |= {call_id: name for call_id, name, _ in calls}
        parts = [{"functionCall": self._named(call_id) | {"args": arguments}} for call_id, _, arguments in calls]
        parts = [self.text_part(text), *parts] if text else parts
        if thinking:
            if parts:
                parts[bool(text and calls)]["thoughtSignature"] = f"{zlib.crc32(thinking.encode()):08x}"
            parts.insert(0, {"text": thinking, "thought": True})
        return [self._message("model", parts)]

    def result(self, call_id, text):
        """`text` may be a list of one text part and attachments."""
        words, *files = text if isinstance(text, list) else [self.text_part(text)]
        body = self._named(call_id) | {"response": {"output": words["text"]}} | ({"parts": files} if files else {})
        return self.user([{"functionResponse": body}])

    def _named(self, call_id):
        name = self._names.get(call_id, "bash")
        return {"name": name} if call_id == name else {"id": call_id, "name": name}


BUILDERS = {"openai-chat": Chat(), "anthropic": Anthropic(), "openai-responses": Responses(), "gemini": Gemini()}
