"""Loads tiktoken's o200k_base vocabulary without holding anybody up.

tiktoken's own loader downloads with no time limit, also to replace a damaged file, and takes its folder from the
process's environment. So the file is found, checked and fetched here, under the name that tiktoken gives it.
"""

import base64
import hashlib
import logging
import tempfile
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from sidecar.config.places import home
from sidecar.storage import files
from sidecar.tokens.counter import ESTIMATE, Counter

_log = logging.getLogger(__name__)

_LARGEST_BYTES = 8_000_000  # The file has 3.6 MB.
# How o200k_base splits text before merging. A test holds this equal to tiktoken's, which comes only with its loader.
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SUFFIX = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
SPLIT_PATTERN = (
    rf"{_LEAD}{_UPPER}*{_LOWER}+{_SUFFIX}|{_LEAD}{_UPPER}+{_LOWER}*{_SUFFIX}"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


class Source(Struct, frozen=True):
    url: str = "https://openaipublic.blob.core.windows.net/encodings/o200k_base.tiktoken"
    sha256: str = "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d"
    time_limit_s: float = 120

    @property
    def file_name(self) -> str:
        return hashlib.sha1(self.url.encode(), usedforsecurity=False).hexdigest()

    def matches(self, content: bytes) -> bool:
        return hashlib.sha256(content).hexdigest() == self.sha256


O200K_BASE = Source()


class Vocabulary:
    def __init__(self, environment: Mapping[str, str], source: Source = O200K_BASE) -> None:
        self.counter: Counter = ESTIMATE
        """Replaced once, by the exact counter."""
        self._environment = environment
        self._source = source
        self._cache_tried = threading.Event()
        self._thread = threading.Thread(target=self._load, name="vocabulary", daemon=True)

    def start(self) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def wait_for_cache(self) -> None:
        """Blocks until the cache has been tried. It never waits for a download."""
        self.start()
        self._cache_tried.wait()

    def _load(self) -> None:
        try:
            folders = cache_folders(self._environment)
            content = read_cached(folders, self._source)
            if content is None:
                self._cache_tried.set()
                if is_offline(self._environment):
                    _log.info("No vocabulary is cached and SIDECAR_OFFLINE is set, so token counts are estimates.")
                    return
                content = _download(self._source)
                if folders:
                    _store(folders[0] / self._source.file_name, content)
            self.counter = _counter_for(content)
        except Exception as error:
            _log.warning("The vocabulary could not be loaded (%s), so token counts are estimates.", error)
        finally:
            self._cache_tried.set()


def is_offline(environment: Mapping[str, str]) -> bool:
    return environment.get("SIDECAR_OFFLINE", "").strip().lower() not in {"", "0", "false", "no", "off"}


def cache_folders(environment: Mapping[str, str]) -> list[Path]:
    """Where to look. A download goes to the first, which outlasts tiktoken's default in the temporary folder."""
    for variable in ("TIKTOKEN_CACHE_DIR", "DATA_GYM_CACHE_DIR"):
        if variable in environment:
            # To tiktoken, an empty value means no cache.
            return [Path(environment[variable])] if environment[variable] else []
    return [home(environment) / "vocabulary", Path(tempfile.gettempdir()) / "data-gym-cache"]


def read_cached(folders: list[Path], source: Source = O200K_BASE) -> bytes | None:
    for path in (folder / source.file_name for folder in folders):
        with suppress(OSError):
            if path.is_file():
                if path.stat().st_size <= _LARGEST_BYTES and source.matches(content := path.read_bytes()):
                    return content
                _log.warning("The vocabulary in %s is damaged.", path)
    return None


def _download(source: Source) -> bytes:
    import urllib.request  # Late: most starts never need it.

    deadline = time.monotonic() + source.time_limit_s
    content = bytearray()
    with urllib.request.urlopen(source.url, timeout=source.time_limit_s) as response:
        while len(content) <= _LARGEST_BYTES and (chunk := response.read1(65536)):
            content += chunk
            if time.monotonic() > deadline:
                raise TimeoutError(f"the download took more than {source.time_limit_s:g} s")
    if not source.matches(downloaded := bytes(content)):
        raise ValueError("the download does not have the expected hash")
    return downloaded


def _store(path: Path, content: bytes) -> None:
    try:
        files.replace_file(path, content)
    except OSError as error:
        _log.warning("The vocabulary could not be kept in %s (%s).", path.parent, error.strerror)


def _counter_for(vocabulary: bytes) -> Counter:
    import tiktoken  # Late, so that the loading thread pays for the import.

    ranks = {base64.b64decode(token): int(rank) for token, rank in map(bytes.split, vocabulary.splitlines())}
    encoding = tiktoken.Encoding("o200k_base", pat_str=SPLIT_PATTERN, mergeable_ranks=ranks, special_tokens={})
    ranks.clear()  # The encoder has its own copy, and the Encoding would keep this one alive.
    return Counter.exact(encoding.encode_ordinary)
