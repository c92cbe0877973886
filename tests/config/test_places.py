import subprocess
import sys
from pathlib import Path

import platformdirs

from sidecar.config import places


def test_a_chosen_home_is_absolute_and_holds_both_files():
    assert places.home({"SIDECAR_HOME": "~/kept"}) == Path.home() / "kept"
    assert places.user_config({"SIDECAR_HOME": "here"}) == Path.cwd() / "here/config.toml"
    assert places.managed_config({"SIDECAR_HOME": "here"}) == Path.cwd() / "here/managed_config.toml"


def test_otherwise_the_platform_decides():
    folders = platformdirs.PlatformDirs("context-sidecar", appauthor=False)
    assert places.home({"SIDECAR_HOME": ""}) == folders.user_data_path
    assert places.user_config({}) == folders.user_config_path / "config.toml"
    assert places.managed_config({}) == folders.site_config_path / "managed_config.toml"


def test_finding_a_chosen_home_imports_no_library():
    code = "import sys; from sidecar.config.places import home; home(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"platformdirs", "msgspec", "anyio"} & set(modules)
