"""Several windows on one session."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from tests.agents.drivers import DRIVERS
from tests.agents.programs import installed
from tests.agents.rig import provider_in, sidecar_run, totals
from tests.agents.sandbox import sandbox_in
from tests.agents.script import cue, place, scripted
from tests.editors.vscode.agent import SUMMARY, Model, Session, connect, turns
from tests.support.nvim import Neovim
from tests.support.vscode import EDITOR_TEST, running_vscode

pytestmark = EDITOR_TEST

WINDOW, STEPS = 16_000, 10


@pytest.fixture(scope="module")
def vscode():
    with running_vscode() as running:
        yield running


@pytest.fixture(scope="module")
def sandbox(vscode):
    with sandbox_in(vscode.root / "agent", vscode.home, installed("pi")) as made:
        yield made


@pytest.fixture(scope="module")
def windows(vscode):
    """The first is on the folder that the sandbox's agent works in."""
    return [vscode.open("agent/home/project"), vscode.open("second")]


def test_two_windows_watch_a_real_agent_that_runs_through_the_proxy(sandbox, windows):
    driver, watched = DRIVERS["pi"], threading.Event()
    remark = "The workers in this log started and stopped in good order. " * 150
    steps = scripted(logs=[driver.read(f"{number}.log")._replace(remark=remark) for number in range(STEPS)])

    def model(request):
        if place(request) == ("logs", 1):
            watched.wait()
        return steps(request)

    for number in range(STEPS):
        sandbox.write(f"project/{number}.log", f"worker {number} started and stopped\n" * 60)
    for window in windows:
        window.command("sidecar.sessions.focus")
    here, elsewhere = windows
    with provider_in(sandbox, model, WINDOW) as provider, ThreadPoolExecutor() as pool:
        driver.configure(sandbox, provider.url, WINDOW)
        command = driver.command(f"Review the logs. {cue('logs')}")
        running = pool.submit(sidecar_run, sandbox, command, "--window", WINDOW, timeout=600)
        try:
            expect(here.status).to_contain_text("Review the logs")
            expect(elsewhere.row("Review the logs")).to_contain_text("pi")
            expect(elsewhere.status).to_have_text("Sidecar")
            elsewhere.status.click()
            elsewhere.choose("Review the logs")
            for window in windows:
                expect(window.context).to_contain_text("cat 0.log")
                window.command("sidecar.openTranscript")
        finally:
            watched.set()
        _, compactions, _ = totals(running.result())

    assert compactions
    for window in windows:
        window.document(f"worker {STEPS - 1} started")
        expect(window.context.get_by_label("Compactions")).to_contain_text(f"{compactions}. ")
        expect(window.context.locator(".handover")).to_contain_text(
            re.compile("Kept word for word.*Review the logs", re.S)
        )
        window.tidy()


def test_a_compaction_started_in_one_editor_shows_in_all_and_each_opens_the_segment(vscode, windows):
    model = Model()
    with connect(vscode.home, model) as agent, Neovim(vscode.home) as nvim:
        session = Session.create(agent)
        for window in windows:
            window.status.click()
            window.choose(session.title)
            expect(window.status).to_contain_text(session.title)
        nvim.command(f"Sidecar open {session.id}")
        nvim.status_line(session.title)

        def compact_in_vscode():
            windows[0].command("sidecar.compact", wait=False)
            windows[0].type("Compact", "")

        for number, compact in enumerate([compact_in_vscode, lambda: nvim.command("Sidecar compact")], 1):
            session("session/append", messages=turns(12))
            with model.held():
                compact()
                nvim.status_line("compacting")
                for window in windows:
                    expect(window.status).to_contain_text("compacting")
            agent.notification("session/compaction", lambda step, number=number: step.get("segment") == number)

            nvim.wait("not require('sidecar').statusline():find('compacting')")
            nvim.command("Sidecar segment")
            nvim.choose(f"Segment {number}")
            texts = [nvim.shows(f"# Segment {number}")]
            for window in windows:
                expect(window.status).to_have_text(f"{session.title} · {session.percent()}")
                window.command("sidecar.sessions.focus")
                window.row(f"Segment {number}").click()
                texts.append(window.document(f"# Segment {number}")["text"])
            assert SUMMARY in texts[0]
            assert len({text.rstrip() for text in texts}) == 1
