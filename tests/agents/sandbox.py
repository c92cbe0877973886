"""A place for other people's programs: no network but loopback, an empty environment, and a home of their own."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.places import VOCABULARY, missing

# Keeps the namespace alive, and makes a listening socket in it for each byte that it is sent.
_HOLDER = """
import socket, subprocess
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
channel = socket.socket(fileno=0)
channel.send(b".")
while channel.recv(1):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        socket.send_fds(channel, [b"."], [listener.fileno()])
"""


@dataclass
class Sandbox:
    home: Path
    project: Path
    environment: dict
    enter: list
    """Put before a command, runs it in the sandbox's network."""
    _channel: socket.socket

    def listener(self):
        """A socket on the sandbox's loopback, for a server in this process."""
        self._channel.send(b".")
        return socket.socket(fileno=socket.recv_fds(self._channel, 1, 1)[1][0])

    def write(self, relative, text):
        """Writes a file under the home folder."""
        path = self.home / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def run(self, *command, timeout=90):
        """Runs a command in the project. If it takes too long, its whole process group is ended."""
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        place = {"cwd": self.project, "env": self.environment, "start_new_session": True}
        with subprocess.Popen([*self.enter, *map(str, command)], **streams, **place) as process:
            try:
                output = process.communicate(timeout=timeout)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                output = process.communicate()
        return subprocess.CompletedProcess(command, process.returncode, *output)


@contextmanager
def sandbox_in(folder, sidecar_home, programs):
    """`programs` are the folders that come first on the path."""
    if not all(map(shutil.which, ("unshare", "nsenter", "ip"))):
        missing("the sandbox needs Linux, with unshare, nsenter and ip")
    home = folder / "home"
    project = home / "project"
    project.mkdir(parents=True)
    environment = {
        "HOME": str(home),
        "PWD": str(project),
        "TMPDIR": str(folder),
        "PATH": os.pathsep.join([*map(str, programs), "/usr/bin", "/bin"]),
        "LANG": "C.UTF-8",
        "SIDECAR_HOME": str(sidecar_home),
        "SIDECAR_OFFLINE": "1",
        "TIKTOKEN_CACHE_DIR": str(VOCABULARY),
    }
    is_root = os.geteuid() == 0
    ours, theirs = socket.socketpair()
    command = ["unshare", "--net", *["--map-root-user"] * (not is_root), sys.executable, "-c", _HOLDER]
    with subprocess.Popen(command, stdin=theirs) as holder, ours:
        theirs.close()
        if not ours.recv(1):
            missing("this system does not allow a network namespace")
        enter = [shutil.which("nsenter"), f"--target={holder.pid}", "--net"]
        yield Sandbox(home, project, environment, enter + ["--user", "--preserve-credentials"] * (not is_root), ours)
