"""Brings a session up to date with a file: all that is new or nothing, and never with a model's help."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from itertools import count
from typing import NamedTuple

import msgspec

from sidecar.errors import Refusal
from sidecar.importers.conversation import AGENTS, Conversation
from sidecar.importers.difference import START, Difference, Diverged, Match, compare
from sidecar.importers.options import UNKNOWN_MODEL, ImportOptions
from sidecar.importers.records import BadFile
from sidecar.importers.spool import Spooled
from sidecar_client import BudgetTooSmall, Client, InvalidParams, LimitExceeded, Session, SidecarError, UnknownSession
from sidecar_protocol import Model, StatusResult

_REMEMBERED_MATCHES = 1000
_BATCH_BYTES, _BATCH_MESSAGES = 2**20, 500
_MADE_EARLIER = (
    "the session {0} was not made from it by this release, so it lacks the log's times, usage and compactions. "
    "For those, import it under another name with --session, or run `sidecar delete {0}` first"
)

Progress = Callable[[int], AbstractContextManager[Callable[[int], None]]]
"""Takes the number of messages to add, and gives a function that is told how many are done."""


class Addition(NamedTuple):
    """What an import did. `replaced` counts messages that the session had, and that the file has since revised."""

    session: StatusResult
    created: bool
    added: int
    replaced: int


class _Mismatch(Exception):
    """Why the session is not this conversation."""


class Importer:
    """Imports one conversation. `sync` can be called again as it grows, and then looks only at what has changed.

    Unless the name is `exact`, one that another conversation has taken gets a number.
    """

    def __init__(
        self, client: Client, conversation: Conversation, options: ImportOptions, name: str, *, exact: bool
    ) -> None:
        self._client, self._conversation, self._options = client, conversation, options
        self._name, self._exact = name, exact
        self._matches: deque[Match] = deque(maxlen=_REMEMBERED_MATCHES)
        self._revision, self._is_old = 0, False

    def sync(self, progress: Progress, warn: Callable[[str], None]) -> Addition:
        """Adds what the session lacks. If this raises, the session is as it was, or `warn` has been told."""
        changed_from = self._conversation.spool.take_change()
        while self._matches and changed_from is not None and self._matches[-1].position >= changed_from:
            self._matches.pop()
        stem, numbers = self._name, count(2)
        while True:
            try:
                with _visiting(self._client, self._name) as session:
                    return self._sync(session, progress, warn)
            except (Diverged, _Mismatch) as why:
                if self._exact:
                    raise Refusal(
                        "invalidParams",
                        f"The session {self._name} holds a different conversation: {why}. "
                        "Nothing was changed. Choose another name with --session.",
                    ) from None
                self._name = f"{stem}-{next(numbers)}"

    def _sync(self, session: Session, progress: Progress, warn: Callable[[str], None]) -> Addition:
        try:
            before = session.status()
            difference = self._compare(session, before)
        except UnknownSession:
            before, difference, self._is_old = None, Difference(START), False
            self._matches.clear()
        self._exact = True
        new, model = self._conversation.spool.count(difference.shared.position), self._model(before)
        if before and not new and model == before.model:
            after = before
        else:
            with self._transaction(session, before, model, warn):
                self._add(session, difference, new, progress)
                after = session.status()
        after = self._label(session, after)
        self._revision = after.revision
        return Addition(after, not before, new, (before.items if before else 0) + new - after.items)

    def _label(self, session: Session, status: StatusResult) -> StatusResult:
        """Gives the session the title and the agent that it lacks. The first prompt does until the log has a title."""
        about, is_titled = self._conversation, status.title not in (None, status.first_prompt)
        title = status.title if is_titled else about.title or status.first_prompt
        agent = status.agent or (None if self._is_old else about.agent)
        if (title, agent) == (status.title, status.agent):
            return status
        self._client.open(self._name, title=title, agent=agent)
        return session.status()

    def _compare(self, session: Session, status: StatusResult) -> Difference:
        conversation = self._conversation
        if status.dialect not in conversation.dialects:
            raise _Mismatch(f"it is in the {status.dialect} dialect, and the file in {conversation.dialect}")
        if status.revision != self._revision:
            self._matches.clear()
        since = self._matches[-1] if self._matches else START
        stored = session.transcript(from_item=since.item_id + 1)
        self._is_old = conversation.format in AGENTS and status.agent is None and status.items > 0
        difference = compare(conversation.spool, status.dialect, stored, since, is_old=self._is_old)
        if self._is_old and not self._matches:
            conversation.warnings.append(_MADE_EARLIER.format(self._name))
        self._matches.append(difference.shared)
        return difference

    def _model(self, before: StatusResult | None) -> Model:
        """Chooses the model. A session keeps what the user does not change, unless its model was unknown."""
        options = self._options
        if before and before.model != UNKNOWN_MODEL and not options.model:
            name, window, max_output = msgspec.structs.astuple(before.model)
            if options.max_output is None and options.window in (None, window):
                options = options._replace(max_output=max_output)
            options = options._replace(model=name, window=options.window or window)
        return options.model_for(self._conversation)

    def _add(self, session: Session, difference: Difference, new: int, progress: Progress) -> None:
        conversation = self._conversation
        if difference.outdated:
            _rewind_keeping_pins(session, difference.outdated)
        if conversation.frame and (new or difference.shared == START):
            self._send_frame(session, difference.shared.position)
        with progress(new) as done:
            sent = 0
            for matches in append_in_batches(session, difference.to_add(conversation.spool)):
                self._matches += matches
                sent += len(matches)
                done(sent)

    def _send_frame(self, session: Session, known_through: int) -> None:
        """A log's system text and tools are sent only if they are new, since a prepare also closes running calls."""
        conversation = self._conversation
        if conversation.frame_position is None:
            session.prepare(**conversation.frame)
        elif conversation.frame_position >= known_through and not self._is_old:
            try:
                session.prepare(**conversation.frame)
            except BudgetTooSmall:
                conversation.warnings.append("its system text and tools do not fit the window, and were left out")

    @contextmanager
    def _transaction(
        self, session: Session, before: StatusResult | None, model: Model, warn: Callable[[str], None]
    ) -> Iterator[None]:
        """Opens the session, and undoes the block if it fails. The turn's lease keeps others' work out of that."""
        undo: Callable[[], object] | None = None if before else partial(_delete_if_empty, session)
        try:
            created = self._open(before, model)
            start, now = session.begin_turn(extractive=True), session.status()
            if not created and (before is None or now.items != before.items):
                message = f"The session {self._name} changed during the import. Nothing was added; try again."
                raise Refusal("revisionConflict", message)
            undo = session.delete if created else partial(_rewind_if_changed, session, start)
            if now.options["summarizer"] != "extractive":
                raise Refusal(
                    "sessionBusy",
                    f"The daemon is an older version, and could call a model while {self._name} is imported. "
                    "Close the session in other programs, or run `sidecar stop`.",
                )
            if model != now.model:
                self._client.open(self._name, model=model)
            yield
        except BaseException:
            try:
                if undo:
                    undo()
            except SidecarError:
                warn(f"The session {self._name} may hold a part of the file. Import it again.")
            raise

    def _open(self, before: StatusResult | None, model: Model) -> bool:
        """Opens the session, and says whether that created it."""
        about = self._conversation
        if before:
            self._client.open(self._name)
            return False
        opened = self._client.open(
            self._name, dialect=about.dialect, model=model, workspace=about.workspace, agent=about.agent
        ).opened
        return bool(opened and opened.created)


@contextmanager
def _visiting(client: Client, session_id: str) -> Iterator[Session]:
    """Closes the session afterwards, to end the lease: `turn/end` would also answer calls that are still running."""
    session = client.session(session_id)
    try:
        yield session
    finally:
        with suppress(SidecarError):
            session.close()


def _delete_if_empty(session: Session) -> None:
    """Undoes an import that was interrupted before it knew whether it had created the session."""
    with suppress(UnknownSession):
        if not session.status().items:
            session.delete()


def _rewind_keeping_pins(session: Session, before_item: int) -> None:
    """The user did not ask for this rewind, so the texts that they have pinned since stay."""
    pinned = [pin for pin in session.status().pins if pin.item_id is None]
    session.rewind(before_item=before_item)
    kept = session.status().pins if pinned else ()
    for pin in pinned:
        if pin not in kept:
            session.pin(pin.text)


def _rewind_if_changed(session: Session, revision: int) -> None:
    if session.status().revision != revision:
        session.rewind(to_revision=revision)


def append_in_batches(session: Session, messages: Iterable[Spooled]) -> Iterator[list[Match]]:
    """Appends the messages, and yields the items that each batch became. A refusal becomes a `BadFile`."""
    batch: list[Spooled] = []
    size = 0
    for each in messages:
        if batch and (size + len(each.message) > _BATCH_BYTES or len(batch) == _BATCH_MESSAGES):
            yield _append(session, batch)
            batch, size = [], 0
        batch.append(each)
        size += len(each.message)
    if batch:
        yield _append(session, batch)


def _append(session: Session, batch: list[Spooled]) -> list[Match]:
    try:
        result = session.append([each.message for each in batch], info=[each.info for each in batch])
    except (InvalidParams, LimitExceeded) as refused:
        if refused.data.index is None and len(batch) > 1:  # Sent alone, the culprit shows itself.
            for each in batch:
                _append(session, [each])
        raise BadFile(refused.message.removesuffix("."), batch[refused.data.index or 0].line) from None
    return list(map(Match, (each.position for each in batch), result.item_ids))
