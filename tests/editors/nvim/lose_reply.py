"""Runs a command and passes its frames on, but loses the first reply to an append and then creates a file."""

import subprocess
import sys
from pathlib import Path

lost, command = Path(sys.argv[1]), sys.argv[2:]
with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
    while header := process.stdout.readline():
        frame = header + process.stdout.readline() + process.stdout.read(int(header.split(b":")[1]))
        if b'"itemIds"' in frame and not lost.exists():
            lost.touch()
        else:
            sys.stdout.buffer.write(frame)
            sys.stdout.buffer.flush()
sys.exit(process.returncode)
