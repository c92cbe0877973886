"""`sidecar demo`: a scripted agent outgrows a small window, through a real daemon."""

import json
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import click

from sidecar.cli import demo_agent as agent
from sidecar.cli.demo_screen import Screen
from sidecar.cli.terminal import SESSION, Command, Failure, examples
from sidecar.config.places import home
from sidecar.process.address import running
from sidecar_client import Client, Model, Session, UnknownSession
from sidecar_protocol import Compaction, PrepareResult
from sidecar_protocol.recall_tools import SEARCH_TOOL

_MODEL = Model("scripted-agent", context_window=12_000, max_output_tokens=1000)
# Pruning would make most of the room here, and the demo is about what happens when it cannot.
_OPTIONS = {"pruning": "off", "compactionMode": "segments"}


@click.command(cls=Command, epilog=examples("sidecar demo", "sidecar demo --keep tour && sidecar report tour"))
@click.option(
    "--keep", metavar="NAME", type=SESSION, help="Store the session under this name, to try the other commands on it."
)
@click.option("--fast", is_flag=True, help="Do not pause between steps.")
def demo(keep: str | None, fast: bool) -> None:
    """Watch a scripted agent outgrow its window.

    It reads files of Python's standard library through a real daemon, and ends by finding a detail that has left the
    window. It needs no key and no network, and stores nothing unless you give --keep.
    """
    screen = Screen(paced=not fast)
    try:
        reading = {task: [page for path in paths for page in agent.pages(path)] for task, paths in agent.TASKS.items()}
    except OSError as error:
        raise Failure(f"The demo reads the source of Python's standard library: {error}.") from error
    with _daemon(home() if keep else None) as client:
        _Show(client, _new_session(client, keep or "demo"), screen).play(reading)
    screen.say()
    if keep:
        screen.say(f"The session is stored. Try `sidecar report {keep}`.")
    else:
        screen.say("Nothing was stored. To explore the session, run `sidecar demo --keep NAME`.", "dim")


@contextmanager
def _daemon(folder: Path | None) -> Iterator[Client]:
    """Joins the folder's shared daemon if it runs, so that editors can watch.

    Otherwise it starts a private one: a shared one would stay behind with the demo's environment.
    """
    arguments = ["connect"] if folder and running(folder) else ["serve", "--stdio"]
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("SIDECAR_")}
    with nullcontext(folder) if folder else tempfile.TemporaryDirectory(prefix="sidecar-demo-") as place:
        own = {"SIDECAR_HOME": str(place), "SIDECAR_OFFLINE": "1", "SIDECAR_SUMMARIZER": "extractive"}
        with Client(command=[sys.executable, "-P", "-m", "sidecar", *arguments], env=inherited | own) as client:
            yield client


def _new_session(client: Client, name: str) -> Session:
    try:
        client.session(name).status()
    except UnknownSession:
        return client.open(name, dialect="openai-chat", model=_MODEL, options=_OPTIONS, title="Demo")
    raise Failure(f"There is already a session named {name}. Choose another name.")


class _Show:
    """The host's side of the loop: append what happened, and prepare before each move of the agent."""

    def __init__(self, client: Client, session: Session, screen: Screen) -> None:
        self._client, self._session, self._screen = client, session, screen
        self._tools = [agent.READ_FILE, *session.recall_tools()]
        self._trigger = session.status().options["triggerPercent"]
        self._requests = 0
        self._news: list[Compaction] = []
        client.on("session/compaction", self._news.append)

    def play(self, reading: dict[str, list[agent.Page]]) -> None:
        self._introduce()
        self._session.append([{"role": "system", "content": agent.SYSTEM}])
        for task, pages in reading.items():
            self._ask(task)
            words = None
            for page in pages:
                arguments = {"path": page.path, "first": page.first, "last": page.last}
                self._session.append(agent.tool_round(self._call_id(), words, "read_file", arguments, page.text))
                self._show(f"read {page.path} {page.first}-{page.last}")
                words = agent.remark(page)
            self._session.append([{"role": "assistant", "content": f"{words} That is all of them."}])
        self._recall([each for pages in reading.values() for page in pages for each in agent.constants(page)])

    def _introduce(self) -> None:
        usage = self._session.status().usage
        self._screen.say("context-sidecar demo", "bold")
        self._screen.say(
            f"A scripted agent reads Python's standard library through a real daemon, with room for {usage.size:,} "
            f"tokens. Each bar is the request that a model would get; compaction starts at {self._trigger:g}%. "
            "No model is called, and pruning is off."
            + (" No vocabulary is installed, so tokens are estimated." if usage.estimated else ""),
            "dim",
        )

    def _recall(self, seen: list[agent.Constant]) -> None:
        request = json.dumps(self._prepare().messages)
        lost = next((each for each in seen if agent.value_in(request, each.name) is None), None)
        if lost is None:
            raise Failure("No constant has left the window, so there is nothing to find again.")
        self._ask(f"What was {lost.name} in {lost.path}?")
        self._screen.aside("Its value is no longer anywhere in the request, so the agent searches.")
        arguments = {"query": lost.name}
        found = self._session.recall_call(SEARCH_TOOL, arguments).text
        self._session.append(agent.tool_round(self._call_id(), None, SEARCH_TOOL, arguments, found))
        self._show(f"{SEARCH_TOOL} {lost.name}")
        hit = next((each for each in found.split("\n- ") if agent.value_in(each, lost.name)), None)
        if hit is None:
            raise Failure(f"The search did not find {lost.name}.")
        label, _, text = hit.partition(": ")
        line = next(line for line in text.splitlines() if agent.value_in(line, lost.name))
        self._screen.hit(f"{label.partition(' of ')[0]}: {line}", lost.name)
        answer = f"{lost.name} is {agent.value_in(hit, lost.name)}."
        self._screen.speech("Agent", answer)
        self._session.append([{"role": "assistant", "content": answer}])

    def _ask(self, words: str) -> None:
        self._screen.speech("User", words)
        self._session.append([{"role": "user", "content": words}])
        self._prepare()

    def _show(self, label: str) -> None:
        self._screen.step(label, self._prepare().usage, self._trigger)

    def _prepare(self) -> PrepareResult:
        self._requests += 1
        request = self._session.prepare(tools=self._tools)
        self._client.drain()
        for record in self._news:
            if record.status == "completed":
                self._screen.compaction(record)
        self._news.clear()
        return request

    def _call_id(self) -> str:
        return f"call_{self._requests}"
