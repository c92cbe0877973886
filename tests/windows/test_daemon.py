"""Who can reach the daemon on Windows, and how it is started."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from sidecar.process import system, win32
from sidecar.process.address import dial, run_folder, running
from sidecar.process.lifecycle import stop_daemon
from sidecar_client import Client
from tests.rpc.rig import client, do, shared_daemon, until
from tests.support.places import SIDECAR, isolated_environment
from tests.support.wire import CONNECT, TIMEOUT, Wire, frame, request


@pytest.fixture(autouse=True)
def no_daemon_stays(home):
    yield
    stop_daemon(home)


def dial_without_key(home):
    port = int(running(home).socket.read_text().split()[0])
    return socket.create_connection(("127.0.0.1", port), TIMEOUT)


def all_received(connection):
    with suppress(ConnectionError):
        return connection.recv(1000)
    return b""


def open_to_everyone(folder):
    win32.set_access_list(folder, f"D:P(A;OICI;FA;;;{win32.current_user()})(A;OICI;FR;;;WD)")


def test_a_client_without_the_key_gets_nothing_and_keeps_nobody_out(home):
    with shared_daemon(home), ExitStack() as stack:
        daemon_key = bytes.fromhex(running(home).socket.read_text().split()[2])
        for opening in (b"", bytes(32), daemon_key):
            with dial_without_key(home) as stranger:
                stranger.sendall(opening + frame(request(1, "initialize", {"capabilities": {}})))
                assert all_received(stranger) == b""
        silent = [stack.enter_context(dial_without_key(home)) for _ in range(100)]
        assert all_received(silent[0]) == b""
        with client(home) as wire:
            assert do(wire, "state")["pid"] == running(home).pid


def test_a_program_on_a_dead_daemons_port_is_not_taken_for_it(home):
    folder = run_folder(home)
    assert system.make_private(folder)
    with socket.create_server(("127.0.0.1", 0)) as impostor, ThreadPoolExecutor() as pool:
        (folder / "daemon.port").write_text(f"{impostor.getsockname()[1]} {'11' * 32} {'22' * 32}")
        dialling = pool.submit(system.connect, folder / "daemon.port")
        with impostor.accept()[0] as connection:
            connection.sendall(connection.recv(32))
            assert dialling.result() is None
            assert all_received(connection) == b""


def test_the_folder_of_the_keys_is_closed_to_others_and_not_trusted_once_open(home):
    run_folder(home).mkdir()
    open_to_everyone(run_folder(home))
    assert not system.is_private(run_folder(home))
    with shared_daemon(home):
        assert ";WD)" not in win32.security_of(run_folder(home))
        dial(home).close()
        open_to_everyone(run_folder(home))
        assert dial(home) is None


def test_the_daemon_outlives_the_editor_that_started_it(home):
    """Node, like VS Code and Neovim, starts programs through libuv, which ends them when it ends itself."""
    editor = f"""
        const forwarder = require("child_process").spawn({json.dumps(SIDECAR)}, ["connect"], {{ windowsHide: true }});
        process.stdin.pipe(forwarder.stdin);
        forwarder.stdout.pipe(process.stdout);
    """
    with Wire.spawn(home, ["node", "-e", editor]) as first:
        daemon = running(home)
        first.process.kill()
        until(lambda: first.ended)
    with Wire.spawn(home, CONNECT):
        assert running(home) == daemon


def test_a_waiting_forwarder_ends_with_its_editor_though_it_has_unread_input(home):
    with Wire.spawn(home, [*CONNECT, "--wait"], initialize=False) as idle:
        idle.start("initialize", {"capabilities": {}})
        assert idle.close() == 1
        assert "No daemon was started" in idle.stderr()


def test_the_client_finds_the_program_but_not_in_the_current_folder(home, tmp_path, monkeypatch):
    for name in ("sidecar.exe", "sidecar.cmd"):
        (tmp_path / name).write_text("exit 1")
    monkeypatch.chdir(tmp_path)
    with Client(env=isolated_environment(home)) as connected:
        assert list(connected.sessions()) == []
