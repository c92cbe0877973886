"""What code remembers, word for word, of the items that left the request. Every list is bounded, oldest first."""

from typing import Literal

from msgspec import Struct

from sidecar.history.memo import Memo

Outcome = Literal["ok", "failed", "unknown"]


class Quote(Struct, frozen=True, array_like=True):
    """Text from one item. `about` is the file that it was written to, if any."""

    item_id: int
    text: str
    about: str = ""


class FileUse(Struct, frozen=True, array_like=True):
    """`read_id` is the latest result that gave the file's text."""

    item_id: int
    path: str
    changed: bool
    read_id: int = 0


class Command(Struct, frozen=True, array_like=True):
    """`detail` is the line of the result that shows the failure. `call_id` is kept while the outcome is unknown."""

    item_id: int
    text: str
    outcome: Outcome
    result_id: int = 0
    detail: str = ""
    call_id: str = ""


class Name(Struct, frozen=True, array_like=True):
    """`weight` grows with each use and fades with age; `item_id` is the last use."""

    item_id: int
    text: str
    weight: float


class Ledger(Struct, frozen=True, omit_defaults=True, dict=True):
    user_words: tuple[Quote, ...] = ()
    plan: Quote | None = None
    files: tuple[FileUse, ...] = ()
    commands: tuple[Command, ...] = ()
    edits: tuple[Quote, ...] = ()
    names: tuple[Name, ...] = ()

    @Memo
    def worked_ahead(self) -> dict[frozenset[tuple[int, int]], "Ledger"]:
        """A memo, never stored: what this ledger becomes once the entries with these ids and digests have left."""
        return {}
