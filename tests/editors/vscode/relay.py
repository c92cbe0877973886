"""Stands between the extension and `sidecar connect`. If `MARKER` exists, takes it and loses the reply to an append.

Usage: relay.py SIDECAR MARKER
"""

import subprocess
import sys
from pathlib import Path

if __name__ == "__main__":
    program, marker = sys.argv[1:]
    with subprocess.Popen([program, "connect"], stdout=subprocess.PIPE) as forwarder:
        is_mute = False
        while chunk := forwarder.stdout.read1():
            if b'"itemIds"' in chunk and Path(marker).exists():
                Path(marker).unlink()
                is_mute = True
            if not is_mute:
                sys.stdout.buffer.write(chunk)
                sys.stdout.buffer.flush()
