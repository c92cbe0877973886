"""One definition gives the blocking and the async methods, and a type checker must see the right one of each."""

import subprocess
import sys

from tests.support.places import ROOT

USE = """
from collections.abc import AsyncIterator, Iterator
from typing import assert_type
from sidecar_client import AsyncClient, AsyncSession, Client, Session, TranscriptEntry
from sidecar_protocol import Compaction, UsageNotice

def show(notice: UsageNotice) -> None: ...

def blocking(client: Client) -> None:
    session = assert_type(client.open("s"), Session)
    assert_type(session.with_timeout(1).compact(), Compaction)
    assert_type(session.transcript(), Iterator[TranscriptEntry])
    assert_type(session.send(lambda **_: 1, []), int)
    client.on("session/usage", show)
    client.on("warning", show)  # type: ignore[call-overload]
    session.pin(itemid=1)  # type: ignore[call-arg]

async def awaiting(client: AsyncClient) -> None:
    session = assert_type(await client.open("s"), AsyncSession)
    assert_type(await session.compact(), Compaction)
    assert_type(session.transcript(), AsyncIterator[TranscriptEntry])
    await session.compact(on_failure="never")  # type: ignore[arg-type]
"""


def test_mypy_sees_both_flavors(tmp_path):
    (tmp_path / "use.py").write_text(USE)
    command = [sys.executable, "-m", "mypy", "--cache-dir", tmp_path / "cache", tmp_path / "use.py"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
