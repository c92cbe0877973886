"""The README's examples, run as they stand, and the links of every page."""

import re
import shlex
import subprocess
import sys

import pytest

from tests.support.places import ROOT, SIDECAR, isolated_environment

README = (ROOT / "README.md").read_text()
PAGES = [ROOT / "README.md", ROOT / "protocol/README.md", *ROOT.glob("clients/*/README.md"), *ROOT.glob("docs/*.md")]


def commands(program):
    lines = "".join(re.findall(r"```sh\n(.*?)```", README, re.DOTALL)).splitlines()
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


def test_the_commands_work_in_their_order(run, tmp_path):
    """`sidecar run` needs an agent, and has tests of its own."""
    outputs = [run(SIDECAR, *arguments) for arguments in commands("sidecar") if arguments[0] != "run"]
    assert len(outputs) == 4 and all(outputs)
    assert "<svg" in next(tmp_path.glob("*.html")).read_text()


def test_the_make_targets_exist():
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert {"demo", "test"} <= {target for (target,) in commands("make")} <= set(targets)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    links = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []
