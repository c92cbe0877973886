"""The examples of the README and the tutorial, run as they stand, and the links of every page."""

import re
import shlex
import subprocess
import sys

import pytest

from tests.support.places import ROOT, SIDECAR, isolated_environment

README = (ROOT / "README.md").read_text()
PAGES = [ROOT / "README.md", ROOT / "protocol/README.md", *ROOT.glob("clients/*/README.md"), *ROOT.glob("docs/*.md")]


def commands(program, page=README):
    lines = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines()
    return [words[1:] for line in lines if (words := shlex.split(line, comments=True))[0] == program]


@pytest.fixture
def run(home, tmp_path):
    def run(*command):
        done = subprocess.run(command, env=isolated_environment(home), cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    yield run
    run(SIDECAR, "stop")


def test_the_python_example_prints_its_request(run):
    (example,) = re.findall(r"```python\n(.*?)```", README, re.DOTALL)
    assert "Never touch migrations/." in run(sys.executable, "-c", example)


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_the_commands_work_in_their_order(run, page):
    """`run` and `import` need an agent or its logs, and have tests of their own."""
    lines = [each for each in commands("sidecar", (ROOT / page).read_text()) if each[0] not in ("run", "import")]
    assert len(lines) >= 5 and all(run(SIDECAR, *arguments) for arguments in lines)


def test_the_request_shown_is_the_demos(run):
    run(SIDECAR, "demo", "--fast", "--keep", "demo")
    _, after = re.findall(r"```text\n(.*?)```", README, re.DOTALL)
    # Where a compaction cuts depends on the version of Python whose files the demo reads.
    pieces = (re.escape(each.strip()) for each in re.split(r'…|\n|items=".*"', after))
    assert re.search(".*?".join(filter(None, pieces)), run(SIDECAR, "show", "demo"), re.DOTALL)


def test_the_make_targets_exist():
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert {"demo", "test"} <= {target for (target,) in commands("make")} <= set(targets)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    links = [link.partition("#") for link in re.findall(r"\]\((?!https?:)([^)\s]+)", prose)]
    targets = [(page.parent / path if path else page, anchor) for path, _, anchor in links]
    assert [path for path, _ in targets if not path.exists()] == []
    assert [(path.name, anchor) for path, anchor in targets if anchor and anchor not in anchors(path)] == []
