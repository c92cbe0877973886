"""What Windows refuses to do with files."""

import threading

import pytest

from sidecar.errors import Refusal
from sidecar.storage import files
from tests.storage.script import Script, user


def test_a_file_is_replaced_once_its_reader_has_left(tmp_path):
    (path := tmp_path / "row.json").write_bytes(b"old")
    threading.Timer(0.1, path.open("rb").close).start()
    files.replace_file(path, b"new")
    assert path.read_bytes() == b"new"


def test_a_redaction_that_a_reader_blocks_is_refused_and_the_session_goes_on(home):
    script = Script.create(home)
    script.append(user("The key is hunter2-hunter2."))
    with script.folder.log.open("rb"), pytest.raises(Refusal, match="Could not redact"):
        script.redact("hunter2-hunter2")
    script.append(user("Go on."))
    script.redact("hunter2-hunter2")
    assert script.stored_ids() == [1, 2]
    assert b"hunter2" not in script.folder.log.read_bytes()


@pytest.mark.parametrize("name", ["nul", "COM1", "aux.notes", "notes."])
def test_an_id_that_cannot_name_a_folder_is_refused(home, name):
    with pytest.raises(Refusal, match="Windows allows no folder"):
        Script.create(home, name)
