"""Times the transport alone, around the echo service: `python -m tests.daemon.transport.measure`."""

import json
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median, quantiles

from tests.daemon.transport.rig import STDIO, shared_daemon
from tests.support.places import SIDECAR, isolated_environment
from tests.support.wire import CONNECT, frame, request

CODE = Path(json.__file__).read_text()


def append(messages):
    return frame(request(1, "session/append", {"sessionId": "count", "messages": messages}))


SMALL = frame(request(1, "session/status", {"sessionId": "echo"}))
EXCHANGES = {
    "small request": SMALL,
    "8 KB request": append([{"role": "tool", "content": CODE[:8000]}]),
    "200 KB request": append([{"role": "tool", "content": CODE[:2000]}] * 100),
    "200 KB reply": frame(request(1, "context/prepare", {"sessionId": "big", "expectTokens": 200_000})),
}


@contextmanager
def client(home, command):
    """Yields a function that sends a frame and reads its reply. It decodes nothing, so as to add little time."""
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=isolated_environment(home)) as process:

        def exchange(data):
            process.stdin.write(data)
            process.stdin.flush()
            length = int(process.stdout.readline().split(b":")[1])
            assert b'"result"' in process.stdout.read(length + 2)[:50]

        exchange(frame(request(1, "initialize")))
        yield exchange


def timed(action, *arguments, **options):
    start = time.perf_counter()
    action(*arguments, **options)
    return (time.perf_counter() - start) * 1000


def show(label, times):
    p99 = quantiles(times, n=100, method="inclusive")[-1]
    print(f"{label:48} median {median(times):7.2f}  p99 {p99:7.2f}  max {max(times):7.2f} ms")


def until_initialized(home):
    start = time.perf_counter()
    with client(home, CONNECT):
        return (time.perf_counter() - start) * 1000


def beside(home, big):
    with client(home, CONNECT) as loud, client(home, CONNECT) as quiet:
        sender = threading.Thread(target=lambda: [loud(big) for _ in range(5)])
        sender.start()
        times = []
        while sender.is_alive():
            times.append(timed(quiet, SMALL))
        return times


def main(home):
    with shared_daemon(home):
        for name, command in (("--stdio", STDIO), ("connect", CONNECT)):
            with client(home, command) as exchange:
                for label, data in EXCHANGES.items():
                    show(f"{name}: {label}", [timed(exchange, data) for _ in range(1000)])
        for count in (1, 10_000):
            big = append([{"content": (CODE * 2000)[: 20_000_000 // count]}] * count)
            show(f"small request beside 20 MB in {count} messages", beside(home, big))
        show("connect: start to `initialize` answered", [until_initialized(home) for _ in range(20)])
    show("--help", [timed(subprocess.run, [SIDECAR, "--help"], stdout=subprocess.DEVNULL) for _ in range(10)])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
