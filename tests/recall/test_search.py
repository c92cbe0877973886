import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.errors import Refusal
from sidecar.recall.database import Database
from sidecar.recall.passages import PASSAGE_CHARS
from tests.recall.rig import Rig, assistant, call, result, user

only_database = pytest.mark.parametrize("index", ["database"], indirect=True)
pytestmark = pytest.mark.usefixtures("index")
CONVERSATION = [
    user("Fix INC-42 in parseConfigFile, and\r\nkeep load_user_rows fast"),
    call("read", {"path": "src\\données\\main.py", "line": 48213}),
    result('INC-421: if (a->b && !c) say "NEAR" 100% \0 after'),
    assistant("数据库连接失败。Große Straße, ПРИВЕТ, cafe\u0301 🎉"),
    user("fast, and keep it so"),
]
CASES = {
    "inc-42": [1, 3],
    "ConfigFile": [1],
    "user_rows": [1],
    "and keep": [5, 1],
    "keep it": [5],
    "fast keep": [5, 1],
    "and keep load": [1],
    "src\\données\\main.py": [2],
    "48213": [2],
    "a->b": [3],
    '"NEAR"': [3],
    "%": [3],
    "100% \0 after": [3],
    "连接": [4],
    "库": [4],
    "数据 失败": [4],
    "STRASSE": [4],
    "привет": [4],
    "café": [4],
    "🎉": [4],
    "so": [5],
    "Fix OR missing": [],
    "parse*": [],
    "text:Fix": [],
    "Fix qq": [],
    "\ud83d": [],
    " \0 ": [],
}


def test_queries_are_plain_text(rig):
    rig.append(*CONVERSATION)
    assert {query: rig.found(query) for query in CASES} == CASES


@settings(max_examples=30)
@given(
    st.lists(st.text('abAß库"* \n', max_size=12), min_size=1, max_size=8),
    st.lists(st.text('abAs库"* ', min_size=1, max_size=5).filter(str.strip), min_size=5, max_size=10),
)
def test_the_index_finds_what_a_scan_finds(texts, queries):
    with TemporaryDirectory() as home, closing(Rig(Path(home))) as rig:
        rig.append(*map(user, texts))
        for query in queries:
            words = query.casefold().split()
            scanned = [n for n, text in enumerate(texts, 1) if all(word in text.casefold() for word in words)]
            assert sorted(rig.found(query)) == scanned
            if '"' not in query:
                assert set(rig.found(query, ranked=True)) >= set(scanned)


def test_an_old_exact_phrase_outranks_many_newer_matches(rig):
    rig.append(assistant("the retry limit is 3"), *[user("limit the retry")] * 400)
    assert rig.found("retry limit")[:2] == [1, 401]


def test_the_excerpt_shows_the_match_as_written(rig):
    rig.append(user("ß" * 500 + " The Needle " + "z" * 500))
    [hit] = rig.hits("needle")
    assert (hit.kind, hit.turn) == ("user", 1)
    assert "ß The Needle z" in hit.excerpt
    assert len(hit.excerpt) < 250


def test_a_huge_message_is_searchable_throughout(rig):
    rig.append(result("first " + "a" * (PASSAGE_CHARS - 10) + "straddles" + "a" * 2_000_000 + " last 终"))
    for query in ["straddles", "last", "first last", "终 first", "终 fi", "a", "a" * 300]:
        assert rig.found(query) == [1], query
    assert rig.found("first missing") == rig.found("first qq") == []


def test_search_follows_a_rewind_and_its_undoing(rig):
    kept = rig.append(user("topic one"))
    undone = rig.append(user("topic two"))
    rig.rewind(kept)
    rig.append(user("topic three"))
    assert rig.found("topic") == [3, 1]
    rig.rewind(undone)
    assert rig.found("topic") == [2, 1]


def test_dropped_items_are_hidden_only_from_the_agent(rig):
    rig.append(user("needle"))
    rig.drop(1)
    assert rig.found("needle") == rig.found("needle", ranked=True) == [1]
    assert "No item holds" in rig.recalled("needle")


def test_recall_calls_do_not_crowd_out_real_hits(rig):
    rig.append(result("xneedlex"), call("mcp__sidecar__recall_search", {"query": "needle"}))
    rig.archive.catch_up(rig.session)
    rig.reopen()
    rig.append(result("item 1: needle"), call("bash", {"command": "ls"}), result("needles"))
    assert re.findall(r"item (\d+)", rig.recalled("needle")) == ["5", "1"]
    assert rig.found("needle") == rig.found("needle", ranked=True) == [5, 1, 3, 2]


@only_database
def test_the_index_catches_up_in_slices_and_is_private(rig):
    rig.append(*CONVERSATION)
    assert not rig.folder.search.exists()
    lags = []
    for _ in range(3):
        rig.archive.catch_up(rig.session, 2)
        lags.append(rig.archive.lag(rig.session))
    assert lags == [3, 1, 0]
    assert rig.folder.search.stat().st_mode & 0o777 == 0o600


def run_sql(statement):
    def damage(path):
        with closing(sqlite3.connect(path)) as database:
            database.executescript(statement)

    return damage


@pytest.mark.parametrize(
    "damage",
    [
        Path.unlink,
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(b"junk" * 5000),
        lambda path: path.write_bytes(path.read_bytes()[:9000]),
        run_sql("PRAGMA user_version = 99; DELETE FROM trigrams_data WHERE id > 10"),
        run_sql("UPDATE passages SET text = x'00'"),
        run_sql("DELETE FROM passages"),
    ],
)
@only_database
def test_a_damaged_index_is_rebuilt(rig, damage):
    rig.append(*CONVERSATION)
    rig.archive.catch_up(rig.session)
    rig.reopen()
    damage(rig.folder.search)
    assert rig.found("ConfigFile") == [1]


@pytest.mark.parametrize("index", ["flat"], indirect=True)
def test_a_flat_index_is_private_and_is_rebuilt_wherever_it_is_damaged(rig):
    rig.append(*CONVERSATION)
    rig.archive.finish(rig.session)
    sound = rig.index_file.read_bytes()
    assert rig.index_file.stat().st_mode & 0o777 == 0o600
    for at in (*range(0, len(sound), 37), len(sound) - 8):
        for damaged in (sound[:at], sound[:at] + bytes([sound[at] ^ 0x80]) + sound[at + 1 :]):
            rig.index_file.write_bytes(damaged)
            assert rig.found("ConfigFile") == [1]
            assert rig.index_file.read_bytes() == sound


@pytest.mark.parametrize("length", [1, 2])
def test_an_index_of_another_past_is_rebuilt(rig, tmp_path, length):
    with closing(Rig(tmp_path)) as other:
        other.append(*[user("lost words")] * length)
        other.archive.catch_up(other.session)
    rig.append(user("true words"))
    rig.index_file.write_bytes(other.index_file.read_bytes())
    assert (rig.found("lost"), rig.found("true")) == ([], [1])


def test_an_unwritable_index_is_reported_and_does_not_keep_the_daemon_busy(rig):
    rig.append(user("needle"))
    rig.index_file.mkdir()
    rig.archive.catch_up(rig.session)
    assert rig.archive.lag(rig.session) == 0
    with pytest.raises(Refusal) as refusal:
        rig.found("needle")
    assert refusal.value.data.reason == "storageFailed"
    rig.index_file.rmdir()
    assert rig.found("needle") == [1]


def test_a_closed_archive_writes_nothing(rig):
    rig.append(user("secret"))
    rig.compact()
    rig.archive.close()
    rig.folder.segment(1).unlink()
    rig.archive.catch_up(rig.session)
    rig.archive.refresh(rig.session)
    rig.archive.finish(rig.session)
    assert not rig.index_file.exists()
    assert not rig.folder.segment(1).exists()


def test_threads_may_search_at_once(rig):
    rig.append(*(user(f"topic-{n}.") for n in range(1, 41)))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda n: rig.found(f"topic-{n}."), range(1, 41))) == [[n] for n in range(1, 41)]


def test_an_overlong_query_is_refused(rig):
    with pytest.raises(Refusal, match="4,096"):
        rig.found("a" * 5000)


def test_a_short_word_that_fills_one_old_message_is_found(rig):
    rig.append(user("库" * 6000), *[user("other")] * 500)
    assert rig.found("库") == rig.found("库库") == [1]


def test_each_part_of_a_message_is_searched_under_its_own_kind(tmp_path):
    use = {"type": "tool_use", "id": "t1", "name": "recall_search", "input": {"query": "echoed"}}
    answer = {"type": "tool_result", "tool_use_id": "t1", "content": "echoed"}
    with closing(Rig(tmp_path, "anthropic")) as rig:
        thinking = {"type": "thinking", "thinking": "pondering", "signature": "s"}
        rig.append(assistant([thinking, {"type": "text", "text": "spoken"}, use]))
        rig.append(user([answer, {"type": "text", "text": "typed"}]))
        kinds = [
            [hit.kind for hit in rig.hits(query)] for query in ["pondering", "spoken", "typed", "pondering spoken"]
        ]
        assert "echoed" not in rig.recalled("echoed spoken typed")
    assert kinds == [["reasoning"], ["assistant"], ["user"], ["reasoning"]]


@only_database
def test_indexing_in_the_background_gives_way_and_a_search_still_finds_all(rig, monkeypatch):
    rig.append(user("a needle"))
    rig.archive.stop_catching_up()
    added = []
    with monkeypatch.context() as patch:
        patch.setattr(Database, "add", lambda *arguments, **_: added.append(arguments))
        rig.archive.catch_up(rig.session, 100)
    assert (added, rig.archive.lag(rig.session)) == ([], 0)
    assert rig.found("needle") == [1]
