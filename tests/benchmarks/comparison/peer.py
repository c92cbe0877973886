"""deepagents' own middleware, called as its agent calls it. `make bench` installs the package."""

from contextlib import contextmanager
from itertools import count
from tempfile import TemporaryDirectory
from typing import Any

from deepagents.backends import FilesystemBackend
from deepagents.middleware.filesystem import FilesystemMiddleware
from deepagents.middleware.patch_tool_calls import PatchToolCallsMiddleware
from deepagents.middleware.summarization import create_summarization_middleware
from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain.tools.tool_node import ToolCallRequest
from langchain_core.exceptions import ContextOverflowError
from langchain_core.language_models import SimpleChatModel
from langchain_core.messages import convert_to_messages, convert_to_openai_messages
from langgraph.graph.message import add_messages

from tests.benchmarks.comparison.logs import from_json


class _Summarizer(SimpleChatModel):
    write: Any
    _llm_type = property(lambda _: "stand-in")

    def _call(self, messages, *_, **__):
        return self.write(from_json(convert_to_openai_messages(messages)))


class _Agent:
    """Moves huge results to files, repairs unanswered calls, and summarizes: all with the package's defaults."""

    def __init__(self, model, backend):
        self._model, self._state, self._ids = model, {"messages": []}, count()
        self._files = FilesystemMiddleware(backend=backend)
        self._summaries = create_summarization_middleware(model, backend)

    def next_request(self, new):
        calls = {call.id: {"id": call.id, "name": call.name, "args": {}} for each in new for call in each.calls}
        messages = convert_to_messages([each.as_json() | {"id": str(next(self._ids))} for each in new])
        self._update({"messages": [self._as_returned(each, calls) for each in messages]})
        self._update(PatchToolCallsMiddleware().before_agent(self._state, None))
        request = ModelRequest(model=self._model, messages=self._state["messages"], state=self._state)
        sent = [request]
        try:
            response = self._summaries.wrap_model_call(request, lambda final: sent.append(final) or ModelResponse([]))
        except ContextOverflowError:  # It cannot make the request fit, so the whole history counts as sent.
            response = None
        if command := getattr(response, "command", None):
            self._update(command.update)
        return from_json(convert_to_openai_messages(sent[-1].messages))

    def _as_returned(self, message, calls):
        if message.type != "tool":
            return message
        call = ToolCallRequest(calls[message.tool_call_id], None, self._state, None)
        return self._files.wrap_tool_call(call, lambda _: message)

    def _update(self, update):
        for key, value in (update or {}).items():
            self._state[key] = add_messages(self._state[key], value) if key == "messages" else value


@contextmanager
def deepagents(window, summarize):
    with TemporaryDirectory() as folder:
        model = _Summarizer(write=summarize, profile={"max_input_tokens": window})
        yield _Agent(model, FilesystemBackend(root_dir=folder, virtual_mode=True)).next_request
