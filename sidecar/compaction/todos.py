"""Follows the agent's to-do list. Some tools state the whole list; others change one task at a time."""

import re
from typing import Any

from sidecar.history import tools
from sidecar.history.rounds import Exchange
from sidecar.history.state import Quote
from sidecar.pruning.excerpts import clip, excerpt

_LISTS = ("todos", "plan", "todoList", "tasks", "items", "steps")
_SUBJECTS = ("subject", "content", "step", "title")
_TASK = re.compile(r"\[(?P<item>\d+)\] #(?P<number>\S+) (?P<status>\S+): (?P<subject>.*)")
_CLOSED = re.compile(r"(?:- |\[\d+\] #\S+ )(?:completed|done|cancell?ed|deleted):")
_MOST_TASKS = 100


def updated(earlier: Quote | None, exchange: Exchange, longest: int, log: str) -> Quote | None:
    """Returns the plan after a call."""
    arguments, item_id = tools.arguments_of(exchange.call), exchange.asker.id
    fields = arguments if isinstance(arguments, dict) else {"plan": arguments}
    whole = next((fields[key] for key in _LISTS if key in fields), None)
    lines = earlier.text.splitlines() if earlier and fields.get("merge") is not False else []
    if "merge" in fields and isinstance(whole, list) and all(isinstance(task, dict) and "id" in task for task in whole):
        for task in whole[:_MOST_TASKS]:
            _set_task(lines, str(task["id"]), task, item_id)
        return Quote(item_id, "\n".join(lines))
    if whole is not None:
        text = "\n".join(f"- {_task_line(task)}" for task in whole) if isinstance(whole, list) else str(whole)
        return Quote(item_id, excerpt(text, longest // 2, item_id, log=log))
    if not fields or ("taskId" in fields and fields.keys().isdisjoint(("status", "subject"))):
        return earlier
    created = re.search(r"\d+", exchange.result.text[:80] if exchange.result else "")
    _set_task(lines, str(fields.get("taskId") or (created[0] if created else f"at{item_id}")), fields, item_id)
    return Quote(item_id, "\n".join(lines))


def _set_task(lines: list[str], task_id: str, fields: dict[str, Any], item_id: int) -> None:
    """Adds or changes one task's line."""
    number = clip(task_id, 40).replace(" ", "_")
    at, old = next(
        ((at, old) for at, old in enumerate(map(_TASK.match, lines)) if old and old["number"] == number),
        (len(lines), None),
    )
    status = clip(str(fields.get("status") or (old["status"] if old else "pending")), 20)
    source, subject = (old["item"], old["subject"]) if old and fields.keys().isdisjoint(_SUBJECTS) else (item_id, None)
    lines[at : at + 1] = [f"[{source}] #{number} {status}: {subject or _task_line(fields, with_status=False)}"]
    if len(lines) > _MOST_TASKS:
        lines.remove(next(filter(is_closed, lines), lines[0]))


def is_closed(line: str) -> bool:
    return _CLOSED.match(line) is not None


def _task_line(task: Any, *, with_status: bool = True) -> str:
    if not isinstance(task, dict):
        return clip(str(task), 200)
    said = [key for key in _SUBJECTS if key in task] or [key for key in task if key not in ("status", "id")]
    return clip(": ".join(str(task[key]) for key in ["status"] * (with_status and "status" in task) + said), 200)
