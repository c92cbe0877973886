"""The requests that `context/prepare` handed out, which a later `context/report` refers to."""

from msgspec import Struct

from sidecar.draft import Draft
from sidecar.pruning.images import body_size

_KEPT = 32


class Handed(Struct, frozen=True):
    """The measures of a request that `context/prepare` handed out."""

    estimate: int
    size: int
    images: int
    model: str
    reminder: str | None

    @classmethod
    def of(cls, draft: Draft, reminder: str | None = None) -> "Handed":
        return cls(draft.used, body_size(draft), draft.history.images, draft.session.profile.model.name, reminder)


class HandedOut:
    """The newest few, by revision and by connection."""

    def __init__(self) -> None:
        self._by_key: dict[object, Handed] = {}

    def add(self, connection: object, revision: int, handed: Handed) -> None:
        for key in (connection, revision):
            self._by_key.pop(key, None)
            self._by_key[key] = handed
        for key in list(self._by_key)[:-_KEPT]:
            del self._by_key[key]

    def find(self, connection: object, revision: int | None, now: Draft) -> Handed | None:
        """With no record, as after a restart, the request as it stands is the best guess unless it has moved on."""
        if handed := self._by_key.get(connection if revision is None else revision):
            return handed
        is_current = revision is None or revision >= now.base.transcript_revision
        return Handed.of(now) if is_current and not now.base.rewrite else None
