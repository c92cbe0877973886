"""`sidecar report`."""

import html
import re

import pytest
from playwright.sync_api import sync_playwright

from tests.cli.shell import OBEYED, compacted, hostile_chat
from tests.support.browser import OFFLINE_FLAGS, chromium


def pruned_and_compacted(daemon):
    chat = hostile_chat(daemon)
    chat.call("session/open", options={"pruning": "stable", "maxResultPercent": 10})
    chat.append(*chat.build.reply("The linker is at fault, so I will read its settings next."))
    chat.say("Do that.")
    chat.work(5000)
    compacted(chat)
    return chat


def test_the_page_holds_each_compaction_and_keeps_text_as_text(shell, tmp_path, monkeypatch):
    chat = pruned_and_compacted(shell.daemon)
    monkeypatch.chdir(tmp_path)
    path = tmp_path / shell.out("report", chat.id).strip()
    page = path.read_text()
    assert (path.name, path.stat().st_mode & 0o777) == (f"{chat.id}.html", 0o600)
    assert re.findall(r'<section id="(.*?)"', page) == ["compaction-1", "compaction-2"]
    assert chat.status()["summaries"][-1]["text"].splitlines()[-1] in html.unescape(page)
    assert 'id="prunes"' in page and 'id="compactions"' in page and "trigger (80%)" in page
    assert "&lt;script&gt;" in page
    assert [code for code in (*OBEYED, "<script") if code in page] == []


def test_json_gives_the_path(shell, tmp_path):
    path = tmp_path / "page.html"
    assert shell.json("report", shell.daemon.chat(task=None).id, "-o", path) == {"path": str(path)}
    assert path.exists()


@pytest.mark.parametrize("task", [None, "One message."])
def test_a_session_with_next_to_nothing_has_a_page(shell, task):
    result = shell.run("report", shell.daemon.chat(task=task).id, "-o", "-")
    assert "Nothing has been compacted." in result.stdout
    assert ("<svg" in result.stdout, result.stderr) == (bool(task), "")


def test_a_path_that_cannot_be_written_is_named(shell, tmp_path):
    path = tmp_path / "absent" / "page.html"
    assert f"{path}: No such file" in shell.failure("report", shell.daemon.chat().id, "-o", path)


@pytest.mark.editor
def test_a_browser_shows_the_page_and_neither_loads_nor_runs_anything(shell, tmp_path):
    path = tmp_path / "page.html"
    shell.run("report", pruned_and_compacted(shell.daemon).id, "-o", path)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium(), args=OFFLINE_FLAGS).new_page()
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(path.as_uri())
        assert (requests, complaints, page.evaluate("window.ran")) == ([path.as_uri()], [], None)
        assert "<script>window.ran=1</script>" in page.inner_text("h1")
        assert page.locator("svg").bounding_box()["width"] > 800
        assert page.locator("#compactions use").count() == 2 and page.locator("#prunes use").count() == 1

        page.locator("svg a", has_text="2").click()
        assert "in the request" in page.inner_text("section:target")
        page.set_viewport_size({"width": 400, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 400

        # The second line of defence: even a script that got past the escaping would not run.
        path.write_text(path.read_text().replace("</svg>", "<script>window.ran=1</script></svg>"))
        page.reload()
        assert page.evaluate("window.ran") is None
        assert "Content Security Policy" in complaints[0]
