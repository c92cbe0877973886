import json
import zipfile

import pytest

from tests.support.vscode import EDITOR_TEST, EXTENSION, npm, vsix

pytestmark = EDITOR_TEST


@pytest.mark.parametrize("check", ["types", "lint", "format"])
def test_the_source_passes(check):
    npm("run", f"check:{check}")


def test_the_package_holds_the_types_for_authors_and_no_dependencies():
    names = zipfile.ZipFile(vsix()).namelist()
    assert {"extension/dist/types/api.d.ts", "extension/dist/types/protocol.d.ts"} <= set(names)
    assert not [name for name in names if "node_modules" in name or "/src/" in name]


def test_the_package_holds_its_icon_and_screenshots():
    manifest = json.loads((EXTENSION / "package.json").read_text())
    (tour,) = manifest["contributes"]["walkthroughs"]
    for path in (manifest["icon"], *(step["media"]["image"] for step in tour["steps"])):
        assert zipfile.ZipFile(vsix()).read(f"extension/{path}").startswith(b"\x89PNG")


def test_the_lock_file_names_no_registry():
    assert '"resolved"' not in (EXTENSION / "package-lock.json").read_text()
