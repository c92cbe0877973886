"""Reloading, with the real watcher. The periodic recheck is put off, so only an event can pass a test."""

import shutil
from contextlib import asynccontextmanager

import anyio
import pytest
import watchfiles

from sidecar.config import watching
from sidecar.config.configuration import Configuration
from sidecar_protocol.options import Options

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(60)]


@pytest.fixture(autouse=True)
def no_recheck(monkeypatch):
    monkeypatch.setattr(watching, "RECHECK_S", 3600)


@asynccontextmanager
async def watched(home):
    """Yields a function that waits for the callback with the given state. Leaving needs a prompt stop."""
    configuration = Configuration({"SIDECAR_HOME": str(home)})
    send, receive = anyio.create_memory_object_stream(100)

    def on_reload():
        send.send_nowait((configuration.resolve("m", {}, {}).options.keep_recent, len(configuration.problems)))

    async def told(keep_recent, problems=0):
        with anyio.fail_after(20):
            while await receive.receive() != (keep_recent, problems):
                pass
        await anyio.wait_all_tasks_blocked()

    async with send, receive, anyio.create_task_group() as tasks:
        tasks.start_soon(configuration.watch, on_reload)
        await anyio.wait_all_tasks_blocked()
        yield told
        tasks.cancel_scope.cancel()


def save(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".tmp").write_text(text)
    path.with_suffix(".tmp").replace(path)


async def test_saves_mistakes_and_removal_are_noticed(home):
    async with watched(home) as told:
        save(home / "managed_config.toml", "keep_recent = 10")
        await told(10)
        for value in (11, 12):
            save(home / "config.toml", f"keep_recent = {value}")
            await told(value)
        with (home / "config.toml").open("a") as file:
            file.write("\noops")
        await told(12, problems=1)
        (home / "config.toml").unlink()
        await told(10)


async def test_a_folder_may_appear_vanish_and_return(home):
    folder = home / "not" / "yet"
    async with watched(folder) as told:
        for value in (11, 21):
            save(folder / "config.toml", f"keep_recent = {value}")
            await told(value)
            save(folder / "config.toml", f"keep_recent = {value + 1}")
            await told(value + 1)
            shutil.rmtree(home / "not")
            await told(Options().keep_recent)


async def test_a_link_is_followed_to_its_target(home, tmp_path):
    async with watched(home) as told:
        for value in (11, 21):
            target = tmp_path / f"dotfiles-{value}" / "sidecar.toml"
            save(target, f"keep_recent = {value}")
            (home / "config.toml").unlink(missing_ok=True)
            (home / "config.toml").symlink_to(target)
            await told(value)
            save(target, f"keep_recent = {value + 1}")
            await told(value + 1)


async def test_without_a_watcher_the_files_are_still_read(home, monkeypatch, caplog):
    def exhausted(*paths, **options):
        raise OSError("no watches left")

    monkeypatch.setattr(watchfiles, "awatch", exhausted)
    monkeypatch.setattr(watching, "RECHECK_S", 0.01)
    async with watched(home) as told:
        save(home / "config.toml", "keep_recent = 11")
        await told(11)
    assert caplog.text.count("no watches left") == 1
