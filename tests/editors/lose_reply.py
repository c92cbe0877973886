"""Runs a command and passes its frames on, but loses the first reply to an append and then creates a file."""

import json
import subprocess
import sys
from pathlib import Path

lost, command = Path(sys.argv[1]), sys.argv[2:]
with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
    while header := process.stdout.readline():
        blank, body = process.stdout.readline(), process.stdout.read(int(header.split(b":")[1]))
        if set(json.loads(body).get("result") or ()) == {"revision", "itemIds"} and not lost.exists():
            lost.touch()
        else:
            sys.stdout.buffer.write(header + blank + body)
            sys.stdout.buffer.flush()
sys.exit(process.returncode)
