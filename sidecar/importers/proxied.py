"""Recognises the log of a conversation that `sidecar run` has already stored.

A log and the requests spell one history differently, and only some agents send its id. So they are matched by the
agent, the folder, the first prompt and the time.
"""

from collections.abc import Iterable
from typing import NamedTuple

from sidecar.dialects.registry import parser
from sidecar.history import injected
from sidecar.importers.conversation import Conversation
from sidecar.pruning.excerpts import clip
from sidecar.storage.listing import PROMPT_CHARS, workspace_test
from sidecar_client import Client
from sidecar_protocol import SessionRow


class _Outline(NamedTuple):
    """A log's first prompt, and the times at which its last turn began and ended."""

    first_prompt: str = ""
    start: float = 0
    end: float = 0


def proxied_session(client: Client, rows: Iterable[SessionRow], conversation: Conversation) -> str | None:
    """Names the session that the proxy kept while the log's last turn ran, if there is one."""
    if not (conversation.agent and conversation.workspace):
        return None
    is_same_folder = workspace_test(conversation.workspace)
    if alike := [row for row in rows if row.agent == conversation.agent and is_same_folder(row.workspace)]:
        prompt, start, end = _outline(conversation)
        for row in alike:
            is_same = row.first_prompt == prompt and row.created_at <= end and start <= row.updated_at
            if is_same and client.session(row.session_id).status().options["passthrough"]:
                return row.session_id
    return None


def _outline(conversation: Conversation) -> _Outline:
    parse, (first_prompt, start, end) = parser(conversation.dialect), _Outline()
    for each in conversation.spool.after():
        end = max(end, (each.info and each.info.time) or 0)
        words = "" if each.info and each.info.synthetic else injected.separate_parts(parse(each.message))[0]
        if words:
            first_prompt, start = first_prompt or clip(words, PROMPT_CHARS), end
    return _Outline(first_prompt, start, end)
