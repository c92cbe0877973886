"""The two files as last read, and the settings that follow from them for one session."""

import logging
import stat
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from sidecar.config import places
from sidecar.config.document import BadFile, Document, parse
from sidecar.config.layers import Layer, default_layer, environment_layer, session_layer, stacked
from sidecar.config.settings import MODEL_SUMMARIZERS, DaemonSettings, Setting, Settings, SummarizerSettings
from sidecar.config.watching import watch_files
from sidecar_protocol.options import Options

_log = logging.getLogger(__name__)

LARGEST_FILE_BYTES = 256 * 1024


class Configuration:
    """Reads the files and resolves settings. It never raises over a file: what is wrong is in `problems`."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._files = (_File(places.user_config(environment)), _File(places.managed_config(environment)))
        self.generation = 0
        """Grows when the files' settings change, so that whoever keeps resolved settings knows to resolve again."""
        self.reload()

    @property
    def problems(self) -> tuple[str, ...]:
        return tuple(problem for file in self._files for problem in file.problems)

    @property
    def key_variables(self) -> set[str]:
        """The environment variables that any summarizer's `api_key_env` names."""
        layers = (layer for file in self._files for layer in (file.document.general, *file.document.models.values()))
        return {setting.value for layer in layers for key, setting in layer.items() if key.endswith(".api_key_env")}

    @property
    def daemon(self) -> DaemonSettings:
        return DaemonSettings(**_table(stacked([*(f.document.general for f in self._files), _defaults()]), "daemon"))

    def resolve(self, model_name: str, session_options: Mapping[str, Any], environment: Mapping[str, str]) -> Settings:
        stack = self._stack(model_name, session_options, environment)
        return Settings(
            options=Options(**_table(stack, "")),
            summarizers={
                name: SummarizerSettings(**_table(stack, f"summarizers.{name}")) for name in MODEL_SUMMARIZERS
            },
            facts=_table(stack, "facts"),
        )

    def explain(
        self, model_name: str, session_options: Mapping[str, Any], environment: Mapping[str, str]
    ) -> list[Setting]:
        """Every setting with its origin. A model's facts appear only where a file overrides them."""
        return list(self._stack(model_name, session_options, environment).values())

    def reload(self) -> bool:
        """Reads both files again, and says whether the settings or the problems changed."""
        documents, problems = [file.document for file in self._files], self.problems
        for file in self._files:
            file.read()
        changed = documents != [file.document for file in self._files]
        if changed:
            self.generation += 1
        return changed or problems != self.problems

    async def watch(self, on_reload: Callable[[], None]) -> None:
        """Reloads the files whenever they change, until cancelled."""

        def check() -> None:
            try:
                if self.reload():
                    on_reload()
            except Exception:
                _log.exception("Applying the changed configuration failed.")

        await watch_files([file.path for file in self._files], check)

    def _stack(self, model_name: str, session_options: Mapping[str, Any], environment: Mapping[str, str]) -> Layer:
        from_files = (layer for file in self._files for layer in file.document.layers_for(model_name))
        return stacked([environment_layer(environment), session_layer(session_options), *from_files, _defaults()])


class _File:
    """One configuration file. `document` is its last good reading, and `problems` belong to the latest."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.document = Document()
        self.problems: tuple[str, ...] = ()
        # A path may hold bytes that are not UTF-8, and its name has to travel in JSON.
        self._name = str(path).encode(errors="replace").decode()
        self._parsed: bytes | None = None

    def read(self) -> None:
        previous, self._parsed = self._parsed, None
        try:
            self._parsed = self._content()
            if self._parsed != previous:
                self.document, self.problems = parse(self._parsed, self._name), ()
        except BadFile as bad:
            self.problems = bad.problems

    def _content(self) -> bytes:
        try:
            if not stat.S_ISREG(self.path.stat().st_mode):  # Opening a pipe would block.
                raise BadFile(f"{self._name}: is not a regular file")
            with self.path.open("rb") as stream:
                content = stream.read(LARGEST_FILE_BYTES + 1)
        except (FileNotFoundError, NotADirectoryError):
            return b""
        except OSError as error:
            raise BadFile(f"{self._name}: cannot be read ({error.strerror})") from None
        if len(content) > LARGEST_FILE_BYTES:
            raise BadFile(f"{self._name}: is larger than {LARGEST_FILE_BYTES // 1024} KiB")
        return content


def _defaults() -> Layer:
    layer = default_layer(Options())
    for name in MODEL_SUMMARIZERS:
        layer |= default_layer(SummarizerSettings(), f"summarizers.{name}.")
    return layer | default_layer(DaemonSettings(), "daemon.")


def _table(stack: Layer, table: str) -> dict[str, Any]:
    """The values directly in one table, by their own names."""
    split = ((*key.rpartition("."), setting.value) for key, setting in stack.items())
    return {name: value for parent, _, name, value in split if parent == table}
