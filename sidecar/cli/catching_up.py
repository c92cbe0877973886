"""Brings a session up to date with a file: all that is new or nothing, and never with a model's help."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from typing import NamedTuple

import msgspec

from sidecar.cli.batching import append_overlapping
from sidecar.cli.sources import Choices
from sidecar.cli.terminal import Failure, connected, progress, warn
from sidecar.importers.comparing import START, Difference, Diverged, Match, compare
from sidecar.importers.conversation import Conversation
from sidecar.importers.defaults import UNKNOWN_MODEL
from sidecar_client import Client, Session, SidecarError, UnknownSession
from sidecar_protocol import Model, StatusResult

_REMEMBERED_MATCHES = 1000


def connected_without_models() -> Client:
    """The environment outranks every other setting, and unlike an option it is not stored with the session."""
    return connected(os.environ | {"SIDECAR_SUMMARIZER": "extractive"})


class Addition(NamedTuple):
    """`replaced` counts messages that the session had, and that the file has since revised."""

    session: StatusResult
    created: bool
    added: int
    replaced: int


class _Mismatch(Exception):
    """Why the session is not this conversation."""


class Importer:
    """`catch_up` can be called again as the conversation grows, and then looks only at what has changed."""

    def __init__(self, client: Client, conversation: Conversation, choices: Choices, name: str, *, exact: bool) -> None:
        """Unless the name is `exact`, one that another conversation has taken gets a number."""
        self._client, self._conversation, self._choices = client, conversation, choices
        self._name, self._exact = name, exact
        self._matches: deque[Match] = deque(maxlen=_REMEMBERED_MATCHES)
        self._revision = 0

    def catch_up(self) -> Addition:
        changed_from = self._conversation.spool.take_change()
        while self._matches and changed_from is not None and self._matches[-1].position >= changed_from:
            self._matches.pop()
        stem, numbers = self._name, count(2)
        while True:
            try:
                with _visiting(self._client, self._name) as session:
                    return self._catch_up(session)
            except (Diverged, _Mismatch) as why:
                if self._exact:
                    raise Failure(
                        f"The session {self._name} holds a different conversation: {why}. "
                        "Nothing was changed. Choose another name with --session."
                    ) from None
                self._name = f"{stem}-{next(numbers)}"

    def _catch_up(self, session: Session) -> Addition:
        try:
            before = session.status()
            difference = self._compare(session, before)
        except UnknownSession:
            before, difference = None, Difference(START)
            self._matches.clear()
        self._exact = True
        new, model = self._conversation.spool.count(difference.shared.position), self._model(before)
        if before and not new and model == before.model:
            after = before
        else:
            with self._changing(session, before, model):
                self._add(session, difference, new)
                after = session.status()
        self._revision = after.revision
        return Addition(after, not before, new, (before.items if before else 0) + new - after.items)

    def _compare(self, session: Session, status: StatusResult) -> Difference:
        conversation = self._conversation
        if status.dialect not in conversation.dialects:
            raise _Mismatch(f"it is in the {status.dialect} dialect, and the file in {conversation.dialect}")
        if status.revision != self._revision:
            self._matches.clear()
        since = self._matches[-1] if self._matches else START
        stored = session.transcript(from_item=since.item_id + 1)
        pairs = ((entry.item_id, entry.message) for entry in stored)
        difference = compare(conversation.spool, status.dialect, pairs, since)
        self._matches.append(difference.shared)
        return difference

    def _model(self, before: StatusResult | None) -> Model:
        """A session keeps what the user does not change, unless it had only the stand-in for a model not yet told."""
        choices = self._choices
        if before and before.model != UNKNOWN_MODEL and not choices.model:
            name, window, max_output = msgspec.structs.astuple(before.model)
            if choices.max_output is None and choices.window in (None, window):
                choices = choices._replace(max_output=max_output)
            choices = choices._replace(model=name, window=choices.window or window)
        return choices.model_for(self._conversation)

    def _add(self, session: Session, difference: Difference, new: int) -> None:
        conversation = self._conversation
        if difference.outdated:
            session.rewind(before_item=difference.outdated)
        if conversation.frame and (new or difference.shared == START):
            session.prepare(**conversation.frame)
        with progress("Importing", new) as done:
            sent = 0
            for batch, result in append_overlapping(self._client, session, difference.to_add(conversation.spool)):
                self._matches.extend(map(Match, (each.position for each in batch), result.item_ids))
                sent += len(batch)
                done(sent)

    @contextmanager
    def _changing(self, session: Session, before: StatusResult | None, model: Model) -> Iterator[None]:
        """Holds the turn's lease, so that undoing a failed addition undoes nobody else's work."""
        undo: Callable[[], object] | None = None if before else partial(_delete_if_empty, session)
        try:
            created = self._open(before, model)
            start, now = session.begin_turn(), session.status()
            if not created and (before is None or now.items != before.items):
                raise Failure(f"The session {self._name} changed during the import. Nothing was added; try again.")
            undo = session.delete if created else partial(_rewind_if_changed, session, start)
            with self._without_models(now):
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
        """True if that created the session."""
        about = self._conversation
        if before:
            self._client.open(self._name, title=before.title or about.title)
            return False
        opened = self._client.open(
            self._name, dialect=about.dialect, model=model, title=about.title, workspace=about.workspace
        ).opened
        return bool(opened and opened.created)

    @contextmanager
    def _without_models(self, status: StatusResult) -> Iterator[None]:
        """Where a window has the session open, its environment counts and ours does not. An option stands in."""
        usual = status.options["summarizer"]
        if usual == "extractive":
            yield
            return
        try:
            if self._set_summarizer("extractive") != "extractive":
                raise Failure(
                    f"The session {self._name} is open in a program whose SIDECAR_SUMMARIZER is {usual}, "
                    "so importing could call a model. Close it there first."
                )
            yield
        finally:
            if self._set_summarizer(None) != usual:
                self._set_summarizer(usual)

    def _set_summarizer(self, name: str | None) -> object:
        """Returns the one in force."""
        return self._client.open(self._name, options={"summarizer": name}).status().options["summarizer"]


@contextmanager
def _visiting(client: Client, session_id: str) -> Iterator[Session]:
    """Closing is what ends the lease: `turn/end` would also answer the calls that are still running."""
    session = client.session(session_id)
    try:
        yield session
    finally:
        with suppress(SidecarError):
            session.close()


def _delete_if_empty(session: Session) -> None:
    """For an interruption before it is known whether the session was created, or by whom."""
    with suppress(UnknownSession):
        if not session.status().items:
            session.delete()


def _rewind_if_changed(session: Session, revision: int) -> None:
    if session.status().revision != revision:
        session.rewind(to_revision=revision)
