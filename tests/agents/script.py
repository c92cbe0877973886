"""A model that follows a script. It finds its place in each request, so it needs no memory and no session id."""

import re
from typing import NamedTuple

from tests.agents.provider import text_of
from tests.agents.streams import Call, Reply

SUMMARY = "Goal: review the logs. Work done: the earlier logs were printed, one at a time. Next step: the next log."
_CUE = re.compile(r"\[task (?P<started>[a-z]+)\]|\bcall_(?P<task>[a-z]+)_(?P<step>\d+)\b")
_SUMMARY_CALL = re.compile("Pause the work and summarize|Summarize the <conversation> above")


class Tool(NamedTuple):
    """One step: a call to this tool, and what the model says before it."""

    name: str
    arguments: dict | str
    namespace: str | None = None
    remark: str = ""


def cue(task):
    """A prompt that holds this starts the task."""
    return f"[task {task}]"


def is_summary_call(request):
    return _SUMMARY_CALL.search(text_of(request.messages[-1])) is not None


def place(request):
    """The task and the number of its next step, by the newest prompt or call. None for any other kind of request."""
    cues = list(_CUE.finditer(text_of(request.messages)))
    if not cues or not request.tools or is_summary_call(request):
        return None
    last = cues[-1]
    return (last["started"], 0) if last["started"] else (last["task"], int(last["step"]) + 1)


def scripted(**tasks):
    """Each task is a list of Tools. After the last, the model says that the task is finished."""

    def model(request):
        if not (found := place(request)):
            return Reply(SUMMARY if is_summary_call(request) else "Log review")
        task, step = found
        if step >= len(tasks[task]):
            return Reply(f"Finished {task}.")
        name, arguments, namespace, remark = tasks[task][step]
        return Reply(f"Step {step + 1}. {remark}".strip(), Call(f"call_{task}_{step}", name, arguments, namespace))

    return model
