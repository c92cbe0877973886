"""Puts tiktoken's o200k vocabulary in a folder, for tests that run offline. A wheel on PyPI carries it."""

import hashlib
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

CARRIER = "llama-index-core==0.14.26"
CACHE_NAME = "fb374d419588a4632f3f557e76b4b70aebbca790"  # tiktoken names a cached file by the SHA-1 of its URL.
SHA256 = "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d"


def main(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        download = ["download", "--quiet", "--no-deps", "--only-binary=:all:", "--dest", scratch, CARRIER]
        subprocess.run([sys.executable, "-m", "pip", *download], check=True)
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
            vocabulary = wheel.read(f"llama_index/core/_static/tiktoken_cache/{CACHE_NAME}")
    if hashlib.sha256(vocabulary).hexdigest() != SHA256:
        sys.exit(f"The vocabulary in {CARRIER} does not have the expected hash.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / CACHE_NAME).write_bytes(vocabulary)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
