"""What a summarizer is asked to do, and what it hands back."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from sidecar.dialects.interface import Request
from sidecar.history.items import Entry
from sidecar.history.state import Frame
from sidecar_protocol.common import DialectName, Model
from sidecar_protocol.compactions import Fact, Summary


class OwnRequest(Struct, frozen=True):
    """The session's request up to the cut. Repeating it lets the provider's cache serve the summary call."""

    with_instruction: Callable[[str], Request]
    frame: Frame
    tokens: int


class Brief(Struct, frozen=True):
    """One summary to write.

    It covers `entries` and `covered`, which is the note in pass 2, and otherwise any summaries that are to merge.
    `context` is the earlier summaries, which are not to be repeated. `entries` are as the model last saw them.
    `model` has the window that is really known, and `max_body_bytes` holds for any call to it.
    """

    kind: Literal["pass1", "pass2", "single"]
    session_id: str
    dialect: DialectName
    model: Model
    max_tokens: int
    max_body_bytes: int
    entries: tuple[Entry, ...] = ()
    covered: tuple[Summary, ...] = ()
    context: tuple[Summary, ...] = ()
    also_known: tuple[str, ...] = ()
    """Other text that the model may have seen, and so may quote: system text, the ledger, pruned originals."""
    instructions: str | None = None
    own_request: OwnRequest | None = None


class Written(Struct, frozen=True):
    """A summary that has passed every check."""

    text: str
    summarizer: str
    prompt_version: str
    known_facts: tuple[Fact, ...] = ()
    open_questions: tuple[Fact, ...] = ()
    evidence_ids: tuple[Fact, ...] = ()
