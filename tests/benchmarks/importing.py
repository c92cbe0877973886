"""How fast `sidecar import` is, and whether its memory grows with the file: `python -m tests.benchmarks.importing`.

Each figure is of the real command against a daemon that is already running, the command's start-up included.
As after an install, the modules have been compiled.
"""

import json
import lzma
import os
import random
import subprocess
import sys
import tempfile
import time
from itertools import count
from pathlib import Path

from tests.importers import logs
from tests.support.checkers.builders import BUILDERS
from tests.support.places import SHARED, SIDECAR, TOOLS, isolated_environment

SIZES_MB = (20, 100)
_WORDS = (
    *("request", "buffer", "session", "parse", "index", "value", "error", "result", "handle", "token", "window"),
    *("cache", "stream", "record", "config", "client", "server", "queue", "retry", "limit", "offset", "cursor"),
    *("branch", "merge", "filter"),
)
_LINES = (
    "    {0}_{1} = self.{2}({3}, {n})",
    "def {0}_{1}({2}, {3}):",
    "    # The {0} must follow the {1}, or the {2} loses its {3}.",
    "src/{0}/{1}_{2}.py:{n}: warning: unused {3}",
    '        raise {0}Error("no {1} for {2}{n}")',
)


def rounds():
    """Endless `(prompt or None, reply, call id, path, output)`. Outputs have a median of 1.3 KB, and a long tail."""
    draw = random.Random(1)

    def prose(size):
        return "\n".join(
            draw.choice(_LINES).format(*draw.choices(_WORDS, k=4), n=draw.randrange(9999)) for _ in range(size)
        )

    for number in count():
        output = prose(min(int(draw.lognormvariate(3.4, 1.3)) + 1, 1000))
        path = "src/{}/{}.py".format(*draw.choices(_WORDS, k=2))
        yield None if number % 15 else prose(3), prose(3), f"call_{number}", path, output


def _claude(prompt, reply, call_id, path, output):
    return [
        prompt and logs.claude_user(prompt, uuid=f"u{call_id}"),
        logs.claude_block(call_id, logs.text(reply), uuid=f"t{call_id}"),
        logs.claude_block(call_id, logs.use(call_id, file_path=path), uuid=f"c{call_id}"),
        logs.claude_user([logs.result(call_id, output)], uuid=f"r{call_id}", toolUseResult={"stdout": output}),
    ]


def _codex(prompt, reply, call_id, path, output):
    return [
        prompt and logs.codex_message("user", prompt),
        logs.codex("event_msg", type="agent_message", message=reply),
        logs.codex_message("assistant", reply),
        logs.codex_call(call_id, f"cat {path}"),
        logs.codex_output(call_id, output),
    ]


def _pi(prompt, reply, call_id, path, output):
    return [
        prompt and logs.pi("user", prompt),
        logs.pi("assistant", [logs.text(reply), logs.pi_call(call_id, path=path)]),
        logs.pi("toolResult", [logs.text(output)], toolCallId=call_id),
    ]


def _chat(prompt, reply, call_id, path, output):
    chat = BUILDERS["openai-chat"]
    calls = [(call_id, "read", {"path": path})]
    return [prompt and chat.user(prompt), *chat.reply(reply, calls), chat.result(call_id, output)]


FORMATS = {
    "Claude Code log": (_claude, "", "\n", "\n"),
    "Codex log": (_codex, "", "\n", "\n"),
    "pi log": (_pi, "", "\n", "\n"),
    "request body on one line": (_chat, '{"model":"gpt-4o","messages":[', ",", "]}"),
}
"""What makes one round's records, and the text before, between and after them."""


def generate(path, name, size):
    records_of, opening, between, closing = FORMATS[name]
    with path.open("w") as file:
        separator = opening
        for each in rounds():
            for record in filter(None, records_of(*each)):
                file.write(separator + json.dumps(record))
                separator = between
            if file.tell() > size:
                break
        file.write(closing)


def measure(label, path, home):
    """Reads the daemon's figures from /proc, so it needs Linux."""
    environment = isolated_environment(home, PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=str(TOOLS / "bytecode"))
    with subprocess.Popen([SIDECAR, "serve"], env=environment, stderr=subprocess.PIPE) as daemon:
        try:
            daemon.stderr.readline()
            warm_up = logs.lines(logs.user("Loads the vocabulary.")).encode()
            subprocess.run([SIDECAR, "import", "-"], input=warm_up, env=environment, capture_output=True, check=True)
            daemon_before, start = _cpu_seconds(daemon.pid), time.perf_counter()
            command = subprocess.Popen([SIDECAR, "import", path], env=environment, stdout=subprocess.DEVNULL)
            peak = 0
            while not (ended := os.wait4(command.pid, os.WNOHANG))[0]:
                peak = max(peak, _peak_mb(command.pid))  # ru_maxrss would count this process, its parent, too.
                time.sleep(0.01)
            wall, (_, command.returncode, usage) = time.perf_counter() - start, ended
            assert command.returncode == 0
            daemon_cpu, daemon_peak = _cpu_seconds(daemon.pid) - daemon_before, _peak_mb(daemon.pid)
        finally:
            daemon.terminate()
    size, cpu = path.stat().st_size / 1e6, usage.ru_utime + usage.ru_stime
    print(
        f"{label:26}{size:7.1f}{size / wall:8.1f}{size / (cpu + daemon_cpu):10.1f}"
        f"{cpu:9.1f}{daemon_cpu:8.1f}{peak:10.0f}{daemon_peak:8.0f}",
        flush=True,
    )


def _cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _peak_mb(pid):
    status = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) / 1000 for line in status if line.startswith("VmHWM")), 0)


def main(sizes_mb=SIZES_MB):
    print(f"{'':33}{'MB/s by':>18}{'CPU seconds':>17}{'peak MB':>18}")
    print(f"{'':26}{'MB':>7}{'clock':>8}{'CPU time':>10}{'command':>9}{'daemon':>8}{'command':>10}{'daemon':>8}")
    for real in sorted((SHARED / "transcripts/native").glob("*.xz")):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "log.jsonl")
            path.write_bytes(lzma.decompress(real.read_bytes()))
            measure(f"real: {real.name.partition('.')[0]}", path, Path(folder))
    for name in FORMATS:
        for size in sizes_mb:
            with tempfile.TemporaryDirectory() as folder:
                generate(path := Path(folder, "generated"), name, size * 1e6)
                measure(name, path, Path(folder))


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or SIZES_MB)
