"""`sidecar connect`, and the shared daemon that it finds or starts."""

import shutil
import signal
import subprocess
from contextlib import ExitStack

import pytest

from sidecar.process import system
from sidecar.process.address import dial, run_folder, running
from sidecar.version import VERSION
from tests.rpc.rig import client, do, shared_daemon, until
from tests.support.places import SIDECAR, isolated_environment, posix_only
from tests.support.wire import CONNECT, TIMEOUT, Wire


def sidecar(home, *arguments):
    environment = isolated_environment(home)
    return subprocess.run([SIDECAR, *arguments], input="", capture_output=True, text=True, env=environment)


def starts(home):
    return (home / "daemon.log").read_text().count(" started\n")


@pytest.fixture(params=["short"])
def home(home, request):
    path = home if request.param == "short" else home / "-".join(["long path"] * 12)
    yield path
    if running(path):
        sidecar(path, "stop")


def test_a_waiting_forwarder_starts_no_daemon_and_joins_the_next(home):
    assert "No daemon was started" in sidecar(home, "connect", "--wait").stderr and not running(home)
    with Wire.spawn(home, [*CONNECT, "--wait"], initialize=False) as idle:
        sidecar(home, "connect")
        assert idle.initialize()["serverInfo"]["version"] == VERSION


@pytest.mark.parametrize("home", ["short", "long"], indirect=True)
def test_clients_that_start_at_once_share_one_daemon_which_outlives_them(home, tmp_path_factory):
    with ExitStack() as stack:
        folders = [str(tmp_path_factory.mktemp("runtime")) for _ in range(4)]
        environments = [{"TMPDIR": folder, "XDG_RUNTIME_DIR": folder} for folder in folders]
        wires = [stack.enter_context(Wire.spawn(home, CONNECT, initialize=False, env=env)) for env in environments]
        assert {wire.initialize()["serverInfo"]["version"] for wire in wires} == {VERSION}
        assert [(wire.close(), wire.stderr()) for wire in wires] == [(0, "")] * 4
    daemon = running(home)
    assert starts(home) == 1
    assert system.is_private(daemon.socket.parent)
    sidecar(home, "stop")
    assert not daemon.socket.exists()
    assert daemon.socket.parent.exists() == daemon.socket.is_relative_to(home)


def test_a_daemon_that_dies_is_reported_and_its_stale_socket_replaced(home):
    with shared_daemon(home) as daemon, Wire.spawn(home, CONNECT) as wire:
        daemon.kill()
        assert wire.process.wait(TIMEOUT) == 1
        assert "The daemon died" in wire.stderr()
    assert running(home) is None
    with Wire.spawn(home, CONNECT):
        assert running(home).pid != daemon.pid


def test_each_client_has_its_own_environment_and_it_is_not_stored(home):
    with (
        shared_daemon(home, CLIENT="daemon"),
        Wire.spawn(home, CONNECT, env={"CLIENT": "sk-one", "ODD": "\udcff"}) as one,
        Wire.spawn(home, (*CONNECT, "--stdio")) as two,
    ):
        assert (do(one, "environment"), do(two, "environment")) == ("sk-one", None)
    assert not any(b"sk-one" in path.read_bytes() for path in home.rglob("*") if path.is_file())


def test_replies_arrive_after_the_input_closes_and_exit_ends_only_its_client(home):
    with shared_daemon(home), Wire.spawn(home, CONNECT) as one, Wire.spawn(home, CONNECT) as two:
        one.call("shutdown")
        one.notify("exit")
        assert (one.process.wait(TIMEOUT), one.stderr()) == (0, "")
        asked = two.start("context/prepare", {"sessionId": "big", "expectTokens": 3_000_000})
        assert two.close() == 0
        assert len(two.result(asked)) == 3_000_000


def test_an_unused_daemon_of_another_version_is_replaced(home):
    with shared_daemon(home, ECHO_VERSION="0.0.1") as old, Wire.spawn(home, CONNECT):
        assert old.wait(TIMEOUT) == 0
        assert running(home).version == VERSION


def test_a_busy_daemon_of_another_version_is_shared_with_a_warning(home):
    with shared_daemon(home, ECHO_VERSION="0.0.1"), client(home) as busy, Wire.spawn(home, CONNECT) as wire:
        advice = wire.notification("window/showMessage")["message"]
        assert all(word in advice for word in ("0.0.1", VERSION, "sidecar stop"))
        assert advice in wire.stderr()
        assert do(busy, "state")["pid"] == do(wire, "state")["pid"]


def test_the_daemon_exits_when_long_unused(home):
    (home / "config.toml").write_text("[daemon]\nidle_exit_s = 1\n")
    with shared_daemon(home) as daemon:
        with client(home), pytest.raises(subprocess.TimeoutExpired):
            daemon.wait(1.5)
        assert daemon.wait(TIMEOUT) == 0


@posix_only("to delete an open file")
def test_a_daemon_whose_lock_file_is_gone_exits(home):
    with shared_daemon(home) as daemon:
        shutil.rmtree(run_folder(home))
        assert daemon.wait(TIMEOUT) == 0


def test_a_second_daemon_is_refused_and_leaves_the_first_alone(home):
    with shared_daemon(home) as first:
        second = sidecar(home, "serve")
        assert second.returncode == 1
        assert f"already running for {home} (process {first.pid})" in second.stderr
        with client(home) as wire:
            assert do(wire, "state")["pid"] == first.pid


@posix_only("file modes")
def test_a_socket_that_others_could_have_replaced_is_not_dialled(home):
    with shared_daemon(home):
        run_folder(home).chmod(0o777)
        assert dial(home) is None


@posix_only("symbolic links")
def test_a_failed_start_says_why(home, tmp_path):
    run_folder(home).symlink_to(tmp_path)
    result = sidecar(home, "connect")
    assert (result.returncode, result.stdout) == (1, "")
    assert "is a link or belongs to another user" in result.stderr


@posix_only("SIGINT")
def test_the_forwarder_imports_no_library_and_dies_alone(home):
    with shared_daemon(home), client(home) as other:
        with Wire.spawn(home, CONNECT, env={"PYTHONPROFILEIMPORTTIME": "1"}) as wire:
            imported = {line.rpartition("|")[2].strip() for line in wire.stderr().splitlines()}
            wire.process.send_signal(signal.SIGINT)
        assert "sidecar.cli.forwarder" in imported
        assert not imported & {"asyncio", "click", "filelock", "msgspec", "pygls", "subprocess"}
        until(lambda: do(other, "state")["left"] == 1)
