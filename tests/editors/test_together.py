"""One Neovim and two VS Code windows on one session."""

from playwright.sync_api import expect

from tests.editors.vscode.agent import SUMMARY, Model, Session, connect, turns
from tests.support.nvim import Neovim
from tests.support.vscode import EDITOR_TEST, running_vscode

pytestmark = EDITOR_TEST


def test_a_compaction_started_in_one_editor_shows_in_all_and_each_opens_the_segment():
    model = Model()
    with running_vscode() as vscode, connect(vscode.home, model) as agent, Neovim(vscode.home) as nvim:
        session = Session.create(agent)
        windows = [vscode.open("first"), vscode.open("second")]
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
