"""Appends a file's messages to a session, in batches."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

from sidecar.importers.faults import BadFile
from sidecar.importers.spool import Spooled
from sidecar_client import Client, InvalidParams, LimitExceeded, Session
from sidecar_protocol import AppendParams, AppendResult

_BATCH_BYTES, _BATCH_MESSAGES, _BATCHES_AHEAD = 2**20, 500, 2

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
    with _naming_the_line(session, batch):
        return session.append([each.message for each in batch], info=[each.info for each in batch])


def append_overlapping(client: Client, session: Session, messages: Iterable[Spooled]) -> Iterator[_Stored]:
    """Sends each batch while the daemon stores those before.

    When one is refused, later ones may have been stored. The caller undoes the whole addition.
    """
    sent = deque[tuple[list[Spooled], Future[Any]]]()

    def oldest() -> _Stored:
        batch, reply = sent.popleft()
        with _naming_the_line(session, batch):
            return batch, reply.result()

    for batch in batches(messages):
        params = AppendParams(session.id, [each.message for each in batch], [each.info for each in batch])
        sent.append((batch, client.submit("session/append", params)))
        if len(sent) > _BATCHES_AHEAD:
            yield oldest()
    while sent:
        yield oldest()


@contextmanager
def _naming_the_line(session: Session, batch: list[Spooled]) -> Iterator[None]:
    try:
        yield
    except (InvalidParams, LimitExceeded) as refused:
        if refused.data.index is None and len(batch) > 1:  # Sent alone, the culprit shows itself.
            for each in batch:
                append(session, [each])
        raise BadFile(refused.message.removesuffix("."), batch[refused.data.index or 0].line) from None
