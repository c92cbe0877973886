"""Runs a command and passes its input on, with the names that the first release lacks made unknown."""

import re
import subprocess
import sys

NEWER = re.compile(rb"session/watchList|session/rename|context/overview|compaction/\w+|(latest|request)\.md")

with subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE) as process:
    while header := sys.stdin.buffer.readline():
        blank, body = sys.stdin.buffer.readline(), sys.stdin.buffer.read(int(header.split(b":")[1]))
        process.stdin.write(header + blank + NEWER.sub(lambda name: name[0].upper(), body))
        process.stdin.flush()
