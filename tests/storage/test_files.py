"""What `sync` asks of macOS. The system is a stand-in: this has never run on a Mac."""

import errno
import os
import sys
from types import SimpleNamespace

import pytest

from sidecar.storage import files

F_FULLFSYNC = 51


def calls_on_macos(monkeypatch, failure=None):
    calls = []

    def fcntl(*arguments):
        calls.append(arguments)
        if failure:
            raise OSError(failure, os.strerror(failure))

    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        patch.setitem(sys.modules, "fcntl", SimpleNamespace(fcntl=fcntl, F_FULLFSYNC=F_FULLFSYNC))
        patch.setattr(os, "fsync", lambda descriptor: calls.append("fsync"))
        files.sync(7)
    return calls


def test_the_drives_cache_is_emptied(monkeypatch):
    assert calls_on_macos(monkeypatch) == [(7, F_FULLFSYNC)]


def test_a_disk_that_cannot_do_that_gets_an_fsync(monkeypatch):
    assert calls_on_macos(monkeypatch, errno.ENOTSUP) == [(7, F_FULLFSYNC), "fsync"]


def test_a_fault_of_the_disk_is_not_hidden_by_an_fsync(monkeypatch):
    with pytest.raises(OSError, match=os.strerror(errno.EIO)):
        calls_on_macos(monkeypatch, errno.EIO)
