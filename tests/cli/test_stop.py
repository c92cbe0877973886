"""`sidecar stop`."""

import json
import subprocess
import sys

from sidecar.process.address import record_path, run_folder, running
from tests.rpc.rig import do, shared_daemon
from tests.support.places import SIDECAR, isolated_environment
from tests.support.wire import CONNECT, TIMEOUT, Wire


def stop(home):
    environment = isolated_environment(home)
    return subprocess.run([SIDECAR, "stop"], capture_output=True, text=True, env=environment, check=True).stdout


def test_it_waits_until_the_daemon_has_gone_and_the_clients_are_told(home):
    with shared_daemon(home) as daemon, Wire.spawn(home, CONNECT) as wire:
        held = wire.start("session/status", {"sessionId": "ask"})
        do(wire, "echo")
        assert stop(home) == f"Stopped the daemon (process {daemon.pid}).\n"
        assert (home / "closed").exists()
        assert running(home) is None
        assert daemon.wait(TIMEOUT) == 0
        assert "failed" in wire.result(held)
        assert "was stopped" in wire.notification("window/showMessage")["message"]
        assert wire.process.wait(TIMEOUT) == 1
        assert "was stopped" in wire.stderr()


def test_it_is_fine_if_none_runs(home):
    assert stop(home / "absent") == "No daemon is running.\n"
    assert not (home / "absent").exists()


def test_a_process_that_reuses_a_dead_daemons_id_is_left_alone(home):
    with subprocess.Popen([sys.executable, "-c", "import sys; sys.stdin.read()"], stdin=subprocess.PIPE) as bystander:
        run_folder(home).mkdir(mode=0o700)
        record_path(home).write_text(json.dumps({"pid": bystander.pid, "version": "1", "socket": str(home / "gone")}))
        assert stop(home) == "No daemon is running.\n"
    assert bystander.returncode == 0
