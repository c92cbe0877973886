"""Brings a session up to date with a file: all that is new or nothing, and never with a model's help."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from typing import NamedTuple

from sidecar.cli.sources import Choices, append, batches
from sidecar.cli.terminal import Failure, connected, note, progress
from sidecar.importers.comparing import START, Difference, Diverged, Match, compare
from sidecar.importers.conversation import Conversation
from sidecar_client import Client, Session, SidecarError, UnknownSession
from sidecar_protocol import Model, StatusResult

_REMEMBERED_MATCHES = 1000


def connected_without_models() -> Client:
    """The environment outranks every other setting, and unlike an option it is not stored with the session."""
    os.environ["SIDECAR_SUMMARIZER"] = "extractive"
    return connected()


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
        before, difference = self._find_session()
        self._exact = True
        new = self._conversation.spool.count(difference.shared.position)
        model = self._model(before)
        if before and not new and model == before.model:
            after = before
        else:
            with self._changing(before, model) as session:
                self._add(session, difference, new)
                after = session.status()
        self._revision = after.revision
        return Addition(after, not before, new, (before.items if before else 0) + new - after.items)

    def _find_session(self) -> tuple[StatusResult | None, Difference]:
        stem, numbers = self._name, count(2)
        while True:
            try:
                status = self._client.session(self._name).status()
                return status, self._compare(status)
            except UnknownSession:
                self._matches.clear()
                return None, Difference(START)
            except (Diverged, _Mismatch) as why:
                if self._exact:
                    raise Failure(
                        f"The session {self._name} holds a different conversation: {why}. "
                        "Nothing was changed. Choose another name with --session."
                    ) from None
                self._name = f"{stem}-{next(numbers)}"

    def _compare(self, status: StatusResult) -> Difference:
        conversation = self._conversation
        if status.dialect not in conversation.dialects:
            raise _Mismatch(f"it is in the {status.dialect} dialect, and the file in {conversation.dialect}")
        if status.revision != self._revision:
            self._matches.clear()
        since = self._matches[-1] if self._matches else START
        stored = self._client.session(self._name).transcript(from_item=since.item_id + 1)
        pairs = ((entry.item_id, entry.message) for entry in stored)
        difference = compare(conversation.spool, status.dialect, pairs, since)
        self._matches.append(difference.shared)
        return difference

    def _model(self, before: StatusResult | None) -> Model:
        """A session keeps its model, unless the user names another or the file has only now told it."""
        choices = self._choices
        is_chosen = choices.model or choices.window or choices.max_output is not None
        if before and not is_chosen and not (before.model.name == "unknown" and self._conversation.model):
            return before.model
        return choices.model_for(self._conversation)

    def _add(self, session: Session, difference: Difference, new: int) -> None:
        conversation = self._conversation
        if difference.outdated:
            session.rewind(before_item=difference.outdated)
        if conversation.frame and (new or difference.shared == START):
            session.prepare(**conversation.frame)
        with progress("Importing", new) as done:
            sent = 0
            for batch in batches(conversation.spool.after(difference.shared.position)):
                item_ids = append(session, batch).item_ids
                self._matches.extend(map(Match, (each.position for each in batch), item_ids))
                sent += len(batch)
                done(sent)

    @contextmanager
    def _changing(self, before: StatusResult | None, model: Model) -> Iterator[Session]:
        """Holds the turn's lease, so that undoing a failed addition undoes nobody else's work."""
        about = self._conversation
        session = self._client.open(
            self._name,
            dialect=before.dialect if before else about.dialect,
            title=None if before and before.title else about.title,
            workspace=None if before else about.workspace,
            model=before.model if before else model,
        )
        try:
            start = session.begin_turn()
            now, created = session.status(), bool(session.opened and session.opened.created)
            if not created and (before is None or now.items != before.items):
                raise Failure(f"The session {self._name} changed during the import. Nothing was added; try again.")
            with _undone_on_failure(session, None if created else start), self._without_models(now):
                self._client.open(self._name, model=model)
                yield session
        finally:
            with suppress(SidecarError):
                session.close()  # Ends the lease. `turn/end` would also answer the calls that are still running.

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
def _undone_on_failure(session: Session, revision: int | None) -> Iterator[None]:
    """Without a revision to go back to, the session is deleted."""
    try:
        yield
    except BaseException:
        try:
            if revision is None:
                session.delete()
            elif session.status().revision != revision:
                session.rewind(to_revision=revision)
        except SidecarError:
            note(f"sidecar: The session {session.id} may hold a part of the file. Importing again adds the rest.")
        raise
