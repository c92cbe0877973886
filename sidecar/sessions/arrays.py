"""What the daemon remembers of the hosts that keep their own array. All of it can be lost without harm."""

from weakref import WeakKeyDictionary

from msgspec.structs import replace

from sidecar.draft import Draft
from sidecar.engine import opening
from sidecar.engine.array_edits import Past
from sidecar.engine.array_matching import Transcript
from sidecar.engine.array_passthrough import prepare_passthrough
from sidecar.engine.arrays import Seen, prepare_array
from sidecar.engine.preparing import Fallback, Prepared
from sidecar.history.events import Authored
from sidecar.recall.archive import Archive
from sidecar.sessions.client import Client
from sidecar.sessions.stored import Stored
from sidecar.storage.store import Store
from sidecar_protocol.context import PrepareParams


def past_of(store: Store) -> Past:
    def rewind(draft: Draft, item_id: int) -> None:
        point = store.locate(draft.base, before_item=item_id)
        opening.rewind(draft, point, store.state_at(point.revision, point.before_item))

    return Past(lambda ids: (original.event for original in store.originals(ids)), rewind)


class ArrayHosts:
    def __init__(self) -> None:
        self._seen: WeakKeyDictionary[Client, Seen] = WeakKeyDictionary()
        # A redaction changes stored messages, and brings a new archive, as does loading the session again.
        self._transcripts: WeakKeyDictionary[Archive, Transcript] = WeakKeyDictionary()

    @property
    def has_hosts(self) -> bool:
        return any(client.connected for client in self._seen)

    def prepare(
        self, stored: Stored, client: Client, draft: Draft, params: PrepareParams, fallback: Fallback | None
    ) -> tuple[Prepared, Seen]:
        """Blocks. Pass what it has seen to `remember` once the draft is stored."""
        transcript, past, seen = self.transcript(stored), past_of(stored.store), self._seen.get(client, Seen())
        if draft.options.passthrough:
            return prepare_passthrough(draft, params, fallback, transcript, past), Seen()
        if (
            client.client_id
            and client.client_id == draft.base.author
            and seen.revision != draft.base.transcript_revision
        ):
            seen = Seen(draft.base.transcript_revision)  # It made the last change on an earlier connection.
        prepared, seen = prepare_array(draft, params, fallback, transcript, seen, past)
        if client.client_id and seen.revision != draft.base.transcript_revision:
            draft.emit(Authored(client.client_id))
        return prepared, seen

    def transcript(self, stored: Stored) -> Transcript:
        return self._transcripts.setdefault(stored.archive, Transcript())

    def remember(self, client: Client, seen: Seen) -> None:
        self._seen[client] = seen

    def carry_over(self, client: Client, revision: int) -> Seen | None:
        """What a connection knows of a fork that it makes, unless it is behind the transcript's `revision`."""
        seen = self._seen.get(client, Seen())
        return seen if seen.revision == revision else None

    def credit(self, client: Client, before: int, after: int) -> None:
        """A connection's own change to the transcript does not put it behind."""
        seen = self._seen.get(client, Seen())
        if seen.revision == before:
            self._seen[client] = replace(seen, revision=after)
