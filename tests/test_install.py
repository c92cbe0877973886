"""The package as a user gets it: outside the checkout, without extras and without a vocabulary."""

import socket
import subprocess
import sys
import venv
from email import message_from_bytes
from zipfile import ZipFile

import pytest

from tests.support.host import Chat, refused
from tests.support.places import ROOT, isolated_environment
from tests.support.wire import Wire

pytestmark = [pytest.mark.install, pytest.mark.timeout(900)]

PACKAGES = {"sidecar": "", "sidecar_protocol": "protocol/", "sidecar_client": "clients/python/"}


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Installation:
    def __init__(self, folder, requirement):
        venv.create(folder / "venv", symlinks=True)
        self.folder, self.command = folder, str(folder / "venv/bin/sidecar")
        self.environment = {"TIKTOKEN_CACHE_DIR": str(folder / "no-vocabulary"), "PYTHONPATH": ""}
        pip = sys.executable, "-m", "pip", "--python", folder / "venv/bin/python"
        output_of(*pip, "install", requirement, cwd=folder, env=isolated_environment(folder, **self.environment))

    def run(self, home, *arguments):
        environment = isolated_environment(home, **self.environment)
        options = {"cwd": self.folder, "env": environment, "capture_output": True, "text": True}
        return subprocess.run([self.command, *arguments], stdin=subprocess.DEVNULL, **options)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source distribution, so that is checked too."""
    folder = tmp_path_factory.mktemp("dist")
    output_of(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory, wheel):
    return Installation(tmp_path_factory.mktemp("from-wheel"), wheel)


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    """Of the last commit."""
    return Installation(tmp_path_factory.mktemp("from-git"), f"git+{ROOT.as_uri()}")


@pytest.mark.parametrize("source", ["from_wheel", "from_git"])
def test_the_demo_runs(request, home, source):
    done = request.getfixturevalue(source).run(home, "demo", "--fast")
    assert (done.returncode, done.stderr) == (0, "")
    assert "Compacted" in done.stdout


def test_the_wheel_holds_the_three_packages_and_nothing_else(wheel):
    expected = {
        path.removeprefix(parent)
        for package, parent in PACKAGES.items()
        for path in output_of("git", "ls-files", "-co", "--exclude-standard", parent + package, cwd=ROOT).splitlines()
        if (ROOT / path).exists()
    }
    with ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert names == expected
    assert {name for name in names if not name.endswith(".py")} == {
        *(
            f"sidecar/agents/js/{name}"
            for name in ("divert.cjs", "gemini.cjs", "opencode.mjs", "pi.mjs", "preload.cjs")
        ),
        "sidecar/cli/report/page.css",
        "sidecar/cli/report/page.html",
        "sidecar_client/py.typed",
        "sidecar_protocol/py.typed",
    }


def test_the_wheel_offers_the_extras_that_messages_name(wheel):
    with ZipFile(wheel) as archive:
        metadata = archive.read(next(name for name in archive.namelist() if name.endswith("/METADATA")))
    assert {"anthropic", "mcp", "openai", "report"} <= set(message_from_bytes(metadata).get_all("Provides-Extra"))


def test_the_mcp_server_needs_no_extra(from_wheel, home):
    done = from_wheel.run(home, "mcp", "s")
    assert (done.returncode, done.stderr) == (0, "")


def check_advice(message, extra):
    assert "pip install" in message and f"[{extra}]" in message and "Traceback" not in message


@pytest.mark.parametrize(("extra", "arguments"), [("report", ["report", "s"])])
def test_a_command_says_how_to_install_its_missing_extra(from_wheel, home, extra, arguments):
    done = from_wheel.run(home, *arguments)
    assert done.returncode == 1
    check_advice(done.stderr, extra)


@pytest.mark.parametrize("extra", ["openai", "anthropic"])
def test_a_summarizer_says_how_to_install_its_missing_extra(from_wheel, home, extra):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        address = "http://{}:{}".format(*unused.getsockname())
        (home / "config.toml").write_text(f'[summarizers.{extra}]\nmodel = "m"\nbase_url = "{address}"\n')
        with Wire.spawn(home, [from_wheel.command, "serve", "--stdio"], env=from_wheel.environment) as wire:
            chat = Chat.create(wire, summarizer=extra, twoPass="off")
            chat.fill(50)
            check_advice(refused("compactionFailed", chat.compact, onFailure="fail").message, extra)
