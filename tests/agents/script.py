"""A model that follows a script. It finds its place in each request, so it needs no memory and no session id."""

import re
from typing import NamedTuple

from tests.agents.provider import text_of
from tests.agents.streams import Call, Reply

SUMMARY = "Goal: review the logs. Work done: the earlier logs were printed, one at a time. Next step: the next log."
_CUE = re.compile(r"\[task ([a-z]+)\]")
_CALL_ID = re.compile(r"\bcall_([a-z]+)_(\d+)\b")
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
    if not request.tools or is_summary_call(request):
        return None
    for text in map(text_of, reversed(request.messages)):
        if calls := _CALL_ID.findall(text):  # First, since a result may quote a prompt.
            return calls[-1][0], int(calls[-1][1]) + 1
        if started := _CUE.findall(text):
            return started[-1], 0
    return None


def scripted(**tasks):
    """Each task is a list of Tools. After the last, the model says that the task is finished."""

    def model(request):
        if "complexity_score" in text_of(request.body.get("generationConfig")):  # Gemini CLI chooses a model.
            return Reply('{"complexity_reasoning": "Many steps.", "complexity_score": 90}')
        if not (found := place(request)):
            return Reply(SUMMARY if is_summary_call(request) else "Log review")
        task, step = found
        if step >= len(tasks[task]):
            return Reply(f"Finished {task}.")
        name, arguments, namespace, remark = tasks[task][step]
        return Reply(f"Step {step + 1}. {remark}".strip(), Call(f"call_{task}_{step}", name, arguments, namespace))

    return model
