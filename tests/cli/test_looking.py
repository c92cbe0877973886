"""`list`, `status`, `show`, `search`, `segments` and `watch`."""

import json
import signal

import pytest

from tests.cli.shell import compacted
from tests.support.host import TASK, Chat, Summarizer, model_of, prose
from tests.support.wire import TIMEOUT, Wire


def create(wire, name, **given):
    Chat(wire, name).call("session/open", dialect="openai-chat", model=model_of(1000), **given)


def test_list_puts_sub_agents_under_their_parent_and_loses_no_session(own_shell, tmp_path):
    assert own_shell.out("list") == ""
    wire = own_shell.daemon.window()
    parents = {"parent": None, "other": None, "child": "parent", "orphan": "gone", "grandchild": "child"}
    for name, parent in (parents | {"hen": "egg", "egg": "hen"}).items():
        create(wire, name, parentId=parent, workspace=str(tmp_path) if name == "child" else None)
    order = ["orphan", "other", "parent", "child", "grandchild", "egg", "hen"]
    assert [row[0] for row in own_shell.rows("list")] == order
    assert [row["sessionId"] for row in own_shell.json("list")] == order
    assert [row[0] for row in own_shell.rows("list", "--workspace", tmp_path / "below" / "..")] == ["child"]
    screen = own_shell.in_terminal("list", NO_COLOR="1")
    assert screen.startswith("SESSION")
    assert "\n  child " in screen and "\n    grandchild " in screen


def test_status_says_what_fills_the_window(shell):
    chat = shell.daemon.chat()
    compacted(chat)
    chat.call("session/pin", text="Never push to main.")
    status, rows = chat.status(), {row[0]: row[1:] for row in shell.rows("status", chat.id)}
    assert shell.json("status", chat.id) == status
    assert rows["summaries"][0] == str(status["byKind"]["summary"])
    assert rows["read_file"][0] == str(status["byTool"]["read_file"])
    assert rows["text"][1] == "Never push to main."


def test_status_names_the_largest_files_and_commands(shell):
    chat = shell.daemon.chat()
    calls = [("read_file", {"path": "small.py"}), ("read_file", {"path": "big.py"}), ("bash", {"command": "make"})]
    for number, (tool, arguments) in enumerate(calls, 1):
        reply = chat.build.reply(calls=[(f"c{number}", tool, arguments)])
        chat.append(*reply, chat.build.result(f"c{number}", prose(300 * number)))
    *_, files, commands, items = (each.splitlines()[1:] for each in shell.out("status", chat.id).split("\n\n"))
    assert [row.split("\t")[::3] for row in files] == [["big.py", "5 and 1 more"], ["small.py", "3 and 1 more"]]
    assert commands[0].startswith("make\t") and items[0].split("\t")[::3] == ["tool result: bash make", "7"]


def test_forgot_lists_what_left_and_what_stayed(shell):
    chat = shell.daemon.chat()
    assert "has not been compacted" in shell.out("forgot", chat.id)
    compacted(chat)
    found = shell.json("forgot", chat.id)
    assert found == chat.call("compaction/handover")
    headline, *tables = shell.out("forgot", chat.id, 1).split("\n\n")
    assert headline.startswith("Compaction 1 of 1") and headline.endswith("summarized without a model.")
    assert f"KEPT WORD FOR WORD\n1\tinstruction\t{TASK}" in tables[-1] and "\tfile\t" in tables[0]
    assert "compactions 1 to 1" in shell.failure("forgot", chat.id, 2)


def test_forgot_lists_everything_on_request(shell):
    chat = shell.daemon.chat()
    chat.call("session/open", options={"toolKinds": {"peek": "read"}})
    paths = [f"part{number}.py" for number in range(20)]
    for path in paths:
        chat.append(*chat.build.reply(calls=[(path, "peek", {"path": path})]), chat.build.result(path, prose(200)))
    compacted(chat)
    before, short, whole = shell.log(chat), shell.json("forgot", chat.id), shell.json("forgot", chat.id, "--all")
    assert len(whole["memories"]) == len(short["memories"]) + sum(short["omitted"].values())
    assert all(each in whole["memories"] for each in short["memories"]) and whole["omitted"] == {}
    assert f"sidecar forgot {chat.id} 1 --all" in shell.run("forgot", chat.id).stderr
    listed = shell.run("forgot", chat.id, 1, "--all")
    assert all(f"\t{path}\n" in listed.stdout for path in paths) and "older" not in listed.output
    assert shell.log(chat) == before


def test_a_folder_has_the_sessions_of_its_subfolders(own_shell, tmp_path, monkeypatch):
    (project := tmp_path / "project").mkdir()
    monkeypatch.chdir(project)
    wire = own_shell.daemon.window()
    for name, folder in [("inner", project / "backend"), ("beside", tmp_path / "project2"), ("around", tmp_path)]:
        create(wire, name, workspace=str(folder))
        Chat(wire, name).say("A needle.")

    def names(*line):
        return [each["sessionId"] for each in own_shell.json(*line, "--workspace", ".")]

    assert own_shell.json("status")["sessionId"] == "inner"
    assert [row[0] for row in own_shell.rows("list", "--workspace", ".", "--subfolders")] == ["inner"]
    assert names("cost") == names("search", "needle") == names("list", "--subfolders") == ["inner"]
    assert names("search", "needle", "beside") == []
    assert own_shell.out("list", "--workspace", ".") == ""
    released = own_shell.run("list", "--workspace", ".", "--json")
    assert json.loads(released.stdout) == [] and "--subfolders adds 1 session" in released.stderr
    assert wire.call("session/list", {"workspace": str(project)})["sessions"] == []


def test_a_command_that_only_shows_takes_this_folders_latest_session(own_shell, tmp_path, monkeypatch):
    (below := tmp_path / "project" / "src").mkdir(parents=True)
    monkeypatch.chdir(below)
    assert "This folder has no session" in own_shell.failure("status")
    wire = own_shell.daemon.window()
    for name, folder in [("old", below.parent), ("new", below.parent), ("wide", tmp_path), ("7", tmp_path / "other")]:
        create(wire, name, workspace=str(folder))
        Chat(wire, name).say(f"This is {name}.")
    create(wire, "child", workspace=str(below.parent), parentId="new")
    assert own_shell.json("status")["sessionId"] == "new"
    shown = own_shell.run("show", "1-")
    assert "This is new." in shown.stdout and "Latest session here: new" in shown.stderr
    assert "This is new." in own_shell.out("explain", 1) and "This is 7." in own_shell.out("show", 7)
    assert "no session '8'" in own_shell.failure("explain", 8, 1)
    own_shell.run("compact", status=2)


@pytest.mark.parametrize("typed", ["chekout-bug", "Checkout-Bug", "checkout"])
def test_a_mistyped_name_suggests_the_near_one(shell, typed):
    create(shell.daemon.window(), "checkout-bug")
    for command in ("status", "delete"):
        assert shell.failure(command, typed).endswith("Did you mean 'checkout-bug'?\n")


@pytest.mark.parametrize("dialect", ["openai-chat", "anthropic", "openai-responses"])
def test_show_prints_the_request_or_the_originals(shell, dialect):
    chat = shell.daemon.chat(dialect=dialect)
    chat.prepare(system="Be brief.")
    item = compacted(chat, "the first result\nof two lines")
    request = shell.out("show", chat.id)
    assert request.startswith("--- system\nBe brief.\n")
    assert TASK in request and "> read_file" in request and "of two lines" not in request
    assert shell.json("show", chat.id) == chat.call("context/preview")
    assert shell.out("show", chat.id, item).startswith(
        f"--- tool result (item {item}, turn 1)\nthe first result\nof two"
    )
    assert [each["message"] for each in shell.json("show", chat.id, "1-")] == chat.transcript()
    assert [each["itemId"] for each in shell.json("show", chat.id, "2-3")] == [2, 3]
    assert "no item in that range" in shell.failure("show", chat.id, 999)


def test_search_covers_the_named_sessions_or_all(own_shell):
    first, second = own_shell.daemon.chat(), own_shell.daemon.chat()
    item = compacted(first, "port 8431")
    second.say("Try port 8431.")
    assert [row[:3] for row in own_shell.rows("search", "8431", first.id)] == [[first.id, str(item), "tool_result"]]
    assert own_shell.rows("search", "8431 absent", first.id)[0][1] == str(item)
    assert own_shell.json("search", "8431 absent") == []
    hits = own_shell.json("search", "port 8431")
    assert [(hit["sessionId"], hit["itemId"]) for hit in hits] == [(second.id, 2), (first.id, item)]
    assert own_shell.out("search", "absent") == ""

    with Wire.spawn(own_shell.home) as private:
        create(private, "busy")
        partial = own_shell.run("search", "8431", status=1)
    assert len(partial.stdout.splitlines()) == 2
    assert "'busy' is open in another process" in partial.stderr


def test_segments_lists_and_prints(shell):
    chat = shell.daemon.chat()
    assert shell.out("segments", chat.id) == ""
    compacted(chat, "port 8431")
    assert shell.json("segments", chat.id) == chat.segments()
    assert [row[0] for row in shell.rows("segments", chat.id)] == ["1"]
    assert shell.out("segments", chat.id, 1) == chat.call("segment/read", number=1)["text"]
    assert "2" in shell.failure("segments", chat.id, 2)


def test_watch_follows_a_session_until_it_is_deleted(shell):
    chat = shell.daemon.chat()
    with shell.start("watch", chat.id) as lines, shell.start("watch", chat.id, "--json") as notices:
        assert b"window: " in lines.stdout.readline()
        assert json.loads(notices.stdout.readline())["method"] == "session/usage"
        compacted(chat)
        chat.call("session/delete")
        text, told = lines.stdout.read().decode(), [json.loads(line) for line in notices.stdout]
    assert (lines.returncode, notices.returncode) == (0, 0)
    assert "append: revision 3, from item 2" in text and "compaction completed (extractive)" in text
    assert [each["params"] for each in told if each["method"] == "session/compaction"] == chat.compactions()


def test_watch_ends_on_ctrl_c_and_when_the_daemon_dies(own_shell):
    chat = own_shell.daemon.chat()
    with own_shell.start("watch", chat.id) as interrupted, own_shell.start("watch", chat.id) as orphaned:
        assert interrupted.stdout.readline() and orphaned.stdout.readline()
        interrupted.send_signal(signal.SIGINT)
        assert (interrupted.wait(TIMEOUT), interrupted.stderr.read()) == (130, b"")
        own_shell.daemon.crash()
        assert orphaned.wait(TIMEOUT) == 1
        assert b"The daemon died" in orphaned.stderr.read()


def test_a_watcher_does_not_lend_the_session_its_environment(shell):
    chat = shell.daemon.chat()
    chat.call("session/close")
    with shell.start("watch", chat.id, env={"SIDECAR_KEEP_RECENT": "7"}) as watcher:
        assert watcher.stdout.readline()
        editor = chat.seen_from(shell.daemon.window(env={"SIDECAR_KEEP_RECENT": "9"}))
        options = editor.status()["options"]
        editor.call("session/delete")
    assert options["keepRecent"] == 9


def test_looking_leaves_a_summary_under_way_alone(shell):
    summarizer = Summarizer(held=True)
    chat = shell.daemon.chat(summarizer)
    chat.fill(40)
    chat.call("session/close")
    chat.prepare()  # It offers its model, and no longer follows the session.
    compaction = chat.start("context/compact")
    summarizer.call(1)
    assert "Under way" in shell.out("status", chat.id)
    summarizer.release()
    assert chat.wire.result(compaction)["status"] == "completed"


def test_looking_changes_nothing_and_keeps_no_lock(shell):
    chat = shell.daemon.chat()
    compacted(chat)
    chat.fill(90)  # A compaction is due, and so is a repair.
    chat.append(*chat.build.reply(calls=[("open", "bash", {"command": "make"})]))
    chat.call("session/close")
    before = shell.log(chat)
    for command, *rest in (["status"], ["show"], ["show", "1-"], ["segments"], ["explain", 3], ["config"]):
        shell.run(command, chat.id, *rest)
    shell.run("report", chat.id, "-o", "-")
    shell.run("search", "cause", chat.id)
    assert shell.log(chat) == before
    with Wire.spawn(shell.home) as private:
        assert chat.seen_from(private).status()["compactions"] == 1


def test_cost_shows_a_loss_as_a_loss_and_marks_estimates(own_shell):
    chats = [own_shell.daemon.chat(model=name) for name in ("gpt-4.1", "test-model")]
    for chat in chats:
        chat.call("session/pin", text=prose(1000))
        chat.prepare()
        chat.work()
    text = own_shell.out("cost", chats[0].id)
    assert "A LOSS of about $0.002" in text and "more input tokens" in text and "Total\t1\t~" in text
    assert own_shell.json("cost", chats[0].id) == [chats[0].call("session/cost")]
    across = own_shell.out("cost", "--all")
    assert f"{chats[1].id}\t1\tunknown" in across and "\t~-$0.002" in across
    assert "totals are of the 1 session" in across and "No price is known for test-model" in across


def test_a_terminal_gets_paths_from_the_workspace_and_a_pipe_whole_ones(shell):
    chat = shell.daemon.chat()
    chat.call("session/open", workspace="/srv/shop")
    for number, path in enumerate(["/srv/shop/src/cart.py", "/srv/shopping/list.py"]):
        reply = chat.build.reply(calls=[(f"p{number}", "read_file", {"path": path})])
        chat.append(*reply, chat.build.result(f"p{number}", prose(300)))
    assert "/srv/shop/src/cart.py" in shell.out("status", chat.id)
    screens = [shell.in_terminal("status", chat.id)]
    compacted(chat)
    for screen in (*screens, shell.in_terminal("forgot", chat.id)):
        assert "src/cart.py" in screen and "/srv/shop/" not in screen and "/srv/shopping/list.py" in screen


def test_forgot_does_not_take_the_agents_environment_for_an_instruction(shell):
    chat = shell.daemon.chat()
    chat.say("<environment_context>\n<cwd>/srv</cwd>\n<shell>zsh</shell>\n</environment_context>")
    compacted(chat)
    assert [each["text"] for each in shell.json("forgot", chat.id)["memories"] if "zsh" in each["text"]] == []
