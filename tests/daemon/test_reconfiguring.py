"""The configuration files while the daemon runs."""

from tests.support.host import TASK, Chat, Daemon, Summarizer, until


def option(chat, name):
    return chat.status()["options"][name]


def test_a_saved_file_takes_effect_in_open_sessions_in_the_documented_order(own_daemon):
    wire = own_daemon.window()
    plain, special, chosen = Chat.create(wire), Chat.create(wire, model="special-1"), Chat.create(wire, keepRecent=9)
    (own_daemon.home / "managed_config.toml").write_text('keep_recent = 3\ncompaction_mode = "summary"')
    own_daemon.configure('keep_recent = 4\n[models."special-*"]\nkeep_recent = 5')
    until(lambda: (option(plain, "keepRecent"), option(plain, "compactionMode")) == (4, "summary"))
    assert (option(special, "keepRecent"), option(chosen, "keepRecent")) == (5, 9)


def test_a_bad_file_is_named_and_the_last_good_settings_stay(home):
    with Daemon(home, "keep_recent = 4") as daemon:
        chat = daemon.chat()
        daemon.configure("keep_recent = 6\ntriger_percent = 50")
        [warning] = until(chat.warnings)
        assert all(part in warning for part in ("config.toml: ", "triger_percent", "trigger_percent?"))
        assert option(chat, "keepRecent") == 4
        assert daemon.chat().warnings() == [warning]
        daemon.configure("keep_recent = 6")
        until(lambda: option(chat, "keepRecent") == 6)


def test_an_idle_session_leaves_memory_unnoticed_unless_it_is_at_work(home):
    def is_open(chat):
        """Closing a session brings its mirror up to date."""
        mirror = daemon.folder(chat) / "chat_history.jsonl"
        return not (mirror.exists() and "The last word." in mirror.read_text())

    with Daemon(home, "[daemon]\nidle_session_s = 0.2") as daemon:
        summarizing, leased, idle = daemon.chat(Summarizer(held=True)), daemon.chat(), daemon.chat()
        follower = idle.seen_from(daemon.window())
        summarizing.fill(72)
        leased.call("turn/begin")
        for chat in (summarizing, leased, idle):
            chat.say("The last word.")
        until(lambda: not is_open(idle))
        assert is_open(summarizing) and is_open(leased)
        assert TASK in idle.sent()
        follower.hears("session/changed", fromItem=idle.say("Back again."))
