"""Where the sessions and the configuration files are."""

import os
from collections.abc import Mapping
from pathlib import Path

_APPLICATION = "context-sidecar"


def home(environment: Mapping[str, str] = os.environ) -> Path:
    return _chosen_home(environment) or _platform_folder("user_data_path")


def user_config(environment: Mapping[str, str] = os.environ) -> Path:
    return (_chosen_home(environment) or _platform_folder("user_config_path")) / "config.toml"


def managed_config(environment: Mapping[str, str] = os.environ) -> Path:
    return (_chosen_home(environment) or _platform_folder("site_config_path")) / "managed_config.toml"


def _chosen_home(environment: Mapping[str, str]) -> Path | None:
    chosen = environment.get("SIDECAR_HOME", "")
    if not chosen.strip():
        return None
    # Unlike Path.expanduser, this leaves `~name` alone when there is no such user.
    return Path(os.path.expanduser(chosen)).absolute()  # noqa: PTH111


def _platform_folder(kind: str) -> Path:
    import platformdirs  # Late, to keep it out of the forwarder's start-up when SIDECAR_HOME is set.

    folder: Path = getattr(platformdirs.PlatformDirs(_APPLICATION, appauthor=False), kind)
    return folder.absolute()
