"""Appends a file's messages to a session, in batches."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from itertools import chain
from typing import Any

from sidecar.importers.faults import BadFile
from sidecar.importers.spool import Spooled
from sidecar_client import Client, InvalidParams, LimitExceeded, RevisionConflict, Session
from sidecar_protocol import AppendParams, AppendResult

_BATCH_BYTES, _BATCH_MESSAGES, _BATCHES_AHEAD = 2**20, 500, 2

_Sent = tuple[list[Spooled], Future[Any]]
_Stored = tuple[list[Spooled], AppendResult]


def batches(messages: Iterable[Spooled]) -> Iterator[list[Spooled]]:
    batch: list[Spooled] = []
    size, most = 0, _BATCH_BYTES // 4  # The daemon can start on a small first batch while it counts the next.
    for each in messages:
        if batch and (size + len(each.message) > most or len(batch) == _BATCH_MESSAGES):
            yield batch
            batch, size, most = [], 0, min(2 * most, _BATCH_BYTES)
        batch.append(each)
        size += len(each.message)
    if batch:
        yield batch


def append(session: Session, batch: list[Spooled]) -> AppendResult:
    """A refusal names the line of the file."""
    try:
        return session.append([each.message for each in batch], info=[each.info for each in batch])
    except (InvalidParams, LimitExceeded) as refused:
        if refused.data.index is None and len(batch) > 1:  # Nothing has changed, so the culprit can be sought.
            for each in batch:
                append(session, [each])
        raise BadFile(refused.message.removesuffix("."), batch[refused.data.index or 0].line) from None


def append_overlapping(client: Client, session: Session, messages: Iterable[Spooled]) -> Iterator[_Stored]:
    """Sends each batch while the daemon stores those before. Its revision makes it fail if one of them does."""
    revision, sent = session.status().revision, deque[_Sent]()
    for batch in chain(batches(messages), [None]):
        if batch:
            raws, infos = [each.message for each in batch], [each.info for each in batch]
            params = AppendParams(session.id, raws, infos, expected_revision=revision + len(sent))
            sent.append((batch, client.submit("session/append", params)))
        while len(sent) > (_BATCHES_AHEAD if batch else 0):
            for stored, result in _settle_oldest(session, sent):
                revision = result.revision
                yield stored, result


def _settle_oldest(session: Session, sent: deque[_Sent]) -> Iterator[_Stored]:
    """After a refusal all go again, one by one. That gets past another window's change, or names the bad line."""
    if not isinstance(sent[0][1].exception(), InvalidParams | LimitExceeded | RevisionConflict):
        batch, reply = sent.popleft()
        yield batch, reply.result()
        return
    # That change can have made the revision of a later batch the right one.
    if too_early := [reply.result() for _, reply in sent if not reply.exception()]:
        session.rewind(before_item=too_early[0].item_ids[0])
    while sent:
        batch, _ = sent.popleft()
        yield batch, append(session, batch)
