"""What a session takes on disk, against its conversation as compact JSON. Each has been searched, and is closed."""

import lzma
import subprocess

import msgspec

from sidecar.storage.folder import SessionFolder
from tests.benchmarks.conversation import corpus, messages_of, rounds
from tests.benchmarks.rig import Figure, Window
from tests.support.host import Daemon, model_of
from tests.support.places import SHARED, SIDECAR, isolated_environment, shared_json

MOST = 4
RECORDED = (("cc-entire-cd95", 128_000), ("cc-entire-cd95", 64_000), ("cc-zh-tail-5f51", 200_000))
LOGS = ("claude-code", "codex", "pi")


def system_text(step=0):
    """Of 10 kB, with a clock in the middle."""
    return f"{corpus()[:5000]}\nIt is {step // 60:02}:{step % 60:02}.\n{corpus()[5000:10_000]}"


def tools():
    """Of 30 kB."""
    described = (corpus()[at : at + 1500] for at in range(10_000, 40_000, 1500))
    return [{"type": "function", "function": {"name": f"t{n}", "description": d}} for n, d in enumerate(described)]


def replay(window, name, messages, size, *, clock=None):
    """Sends the whole array before each reply, as the proxy does. The `clock` is in the system "field" or "message"."""
    window.call("session/open", name, dialect="openai-chat", model=model_of(size), options={"passthrough": True})
    replies = (at for at, each in enumerate(messages) if each["role"] == "assistant")
    ends = [at for at in replies if at and messages[at - 1]["role"] != "assistant"]
    for step, end in enumerate([*ends, len(messages)]):
        text = system_text(step if clock else 0)
        array = [{"role": "system", "content": text}] * (clock == "message") + messages[:end]
        window.call("context/prepare", name, messages=array, tools=tools(), system=None if clock == "message" else text)


def times_its_conversation(window, home, name):
    conversation, cursor = 0, {}
    while cursor is not None:
        page = window.call("transcript/read", name, **cursor)
        conversation += sum(len(msgspec.json.encode(each)) for each in page["messages"] if each.get("role") != "system")
        cursor = {"cursor": page["nextCursor"]} if "nextCursor" in page else None
    window.call("transcript/search", name, query="test")
    window.call("session/close", name)
    return SessionFolder(home, name).disk_bytes() / conversation


def measure(home):
    with Daemon(home), Window(home) as window:
        window.warm_up()
        generated = messages_of(rounds(), 200)
        cases = [(f"200 rounds, 64k, clock: {each}", generated, 64_000, each) for each in (None, "field", "message")]
        for name, size in RECORDED if SHARED.exists() else ():
            cases.append(
                (f"{name}, {size // 1000}k", shared_json(f"transcripts/openai-chat/{name}.json.xz"), size, None)
            )
        for number, (title, messages, size, clock) in enumerate(cases):
            replay(window, f"s{number}", messages, size, clock=clock)
            yield Figure(title, times_its_conversation(window, home, f"s{number}"), "x", MOST)
        for name in LOGS if SHARED.exists() else ():
            log = lzma.decompress((SHARED / f"transcripts/native/{name}.jsonl.xz").read_bytes())
            command, environment = [SIDECAR, "import", "-", "--session", name], isolated_environment(home)
            subprocess.run(command, input=log, env=environment, capture_output=True, check=True)
            yield Figure(f"imported: {name}", times_its_conversation(window, home, name), "x", MOST)
