import re

import msgspec
import pytest
from markdown_it import MarkdownIt

from sidecar.errors import Refusal
from sidecar.history import events as ev
from sidecar_protocol.reading import SegmentReadParams
from tests.recall.rig import NOW, assistant, call, result, user

OUTPUT = "Error: no such table\r\n" + "row\r\n" * 1000 + "MIDDLE" + "row\r\n" * 1000
ROUND = [user("修复数据库 in db_pool"), call("read", {"path": "src/é.py"}), result(OUTPUT), assistant("All done.")]


def numbers_in_index(rig):
    return [int(number) for number in re.findall(r"^\| (\d+) ", rig.folder.segment_index.read_text(), re.MULTILINE)]


def files(rig):
    return {path.name: path.read_bytes() for path in rig.folder.segments.iterdir()}


def test_a_segment_has_four_parts_and_a_row(rig):
    rig.append(*ROUND)
    text = rig.compact()
    parts = ["# Segment 1", "Items: 1-4", "2027-01-15T08:00:00Z", "`read` ×1", "`src/é.py` ×1", "item 3: `Error: no"]
    for part in [*parts, "words: `All done.`", "A summary.", "path: src/é.py", OUTPUT]:
        assert part in text
    [row] = rig.archive.segments(rig.session).segments
    assert (row.source_ids, row.first_turn, row.bytes) == (((1, 4),), 1, len(text.encode()))
    assert {"修复数据库", "db_pool", "é.py"} <= set(row.keywords)
    assert f"| 1 | segment_001.md | 1 | 1-4 | {row.bytes} | `" in rig.folder.segment_index.read_text()


@pytest.mark.parametrize("leaving", [[1, 2, 3, 4], [2, 3, 4], [1, 3, 4]], ids=str)
def test_a_lost_segment_is_rebuilt_the_same(rig, leaving):
    rig.append(*ROUND, user("Next."))
    text = rig.compact(ids=leaving)
    rig.folder.segment(1).unlink()
    assert rig.archive.read_segment(rig.session, SegmentReadParams(rig.session.id, 1)).text == text


def test_an_item_dropped_before_its_segment_is_written_stays_out(rig):
    rig.append(*ROUND)
    event = rig.compaction()
    rig.drop(3)
    rig.archive.write_segment(rig.session, event, NOW)
    assert b"MIDDLE" not in rig.folder.segment(1).read_bytes()


def test_each_level_of_detail_shows_less(rig):
    texts = []
    for detail in ["verbose", "balanced", "minimal", "none"]:
        rig.append(*ROUND)
        texts.append(rig.compact(detail=detail))
    assert [len(text) for text in texts] == sorted({len(text) for text in texts}, reverse=True)
    assert [("MIDDLE" in text, "## Item" in text) for text in texts] == [(1, 1), (0, 1), (0, 1), (0, 0)]


def test_a_file_stops_at_its_limit_and_says_what_it_left_out(rig):
    rig.append(user("go"), result("x" * 2_000_000), *[assistant("é" * 50_000)] * 8)
    text = rig.compact(summary="s" * 20_000)
    assert 400_000 < len(text.encode()) <= 512_000
    assert "Items left out: 2, 7-10. Any item can be read in full" in text
    assert "## Item 6 " in text
    pages = [rig.archive.read_segment(rig.session, SegmentReadParams("Chat-1", 1))]
    while pages[-1].next_cursor:
        pages.append(rig.archive.read_segment(rig.session, SegmentReadParams("Chat-1", 1, pages[-1].next_cursor)))
    assert len(pages) > 1
    assert "".join(page.text for page in pages) == text


@pytest.mark.parametrize(
    "text",
    ["```\n## Item 9 · user\n~~~~\n# Segment 2", "a\r## Item 9 · x", "`|\n| 2 | <b>x</b> |", "x\n vim: set ft=sh:"],
)
def test_users_text_stays_text(rig, text):
    rig.append(user(text), call(text, {"path": text}, text), result("Error " + text, text), assistant(text))
    segment = rig.compact(summary=text)
    html = MarkdownIt().render(segment)
    assert (html.count("<h1>"), html.count("<h2>"), html.count("<b>")) == (2, 6, 0)
    assert [line[8] for line in segment.splitlines() if line.startswith("## Item ")] == list("1234")
    assert numbers_in_index(rig) == [1]
    for lines in (segment.splitlines(), rig.folder.segment_index.read_text().splitlines()):
        assert not any("vim:" in line for line in lines[:5] + lines[-5:])


def test_the_body_shows_originals_wherever_they_are(rig):
    rig.append(user("intact"), result("whole output"))
    rig.commit(ev.Replaced(2, msgspec.Raw(msgspec.json.encode(result("stub"))), 1, "cleared"))
    fresh = rig.appended(assistant("not yet stored"))
    rig.archive.write_segment(rig.session, rig.compaction([1, 2, 3]), NOW, fresh)
    assert re.findall("```text\n(.*)", rig.folder.segment(1).read_text())[1:] == [
        "intact",
        "whole output",
        "not yet stored",
    ]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("damage", [None, lambda old: old[:-9], lambda old: old.replace(b"1", b"2", 1) + b"\n"])
def test_missing_and_damaged_files_are_rebuilt_alike(rig, damage, restart):
    for _ in range(2):
        rig.append(*ROUND)
        rig.compact()
    before = files(rig)
    if restart:
        rig.reopen()
    for path in rig.folder.segments.iterdir():
        path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    rig.archive.refresh(rig.session)
    assert files(rig) == before


@pytest.mark.parametrize("damage", [None, lambda old: old[:-9], lambda old: old.replace(b"1", b"2", 1)])
def test_a_restart_finds_one_damaged_file_beside_a_sound_index(rig, damage):
    for _ in range(2):
        rig.append(*ROUND)
        rig.compact()
    before, path = files(rig), rig.folder.segment(1)
    rig.reopen()
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    rig.archive.refresh(rig.session)
    assert files(rig) == before


def test_files_follow_a_rewind_and_its_undoing(rig):
    rig.append(*ROUND)
    rig.compact()
    kept = rig.append(*ROUND)
    rig.compact()
    before, undone = files(rig), rig.session.revision
    rig.rewind(kept)
    rig.archive.refresh(rig.session)
    assert (sorted(files(rig)), numbers_in_index(rig)) == (["INDEX.md", "segment_001.md"], [1])
    with pytest.raises(Refusal, match="no segment 2"):
        rig.archive.read_segment(rig.session, SegmentReadParams("Chat-1", 2))
    rig.rewind(undone)
    rig.archive.refresh(rig.session)
    assert files(rig) == before


def test_a_drop_leaves_the_segment_and_its_summary(rig):
    rig.append(user("keep"), user("forget_me"))
    rig.compact(summary="They said forget_me.")
    rig.drop(2)
    rig.archive.refresh(rig.session)
    assert b"keep" in files(rig)["segment_001.md"]
    assert not any(b"forget_me" in content for content in files(rig).values())


def test_segments_that_await_their_commit_survive_a_refresh_but_not_a_restart(rig):
    rig.append(*ROUND)
    rig.compact()
    rig.append(*ROUND)
    rig.reopen()
    rig.archive.write_segment(rig.session, rig.compaction([5]), NOW)
    rig.archive.write_segment(rig.session, rig.compaction([6, 7], number=3), NOW)
    assert numbers_in_index(rig) == [1, 2, 3]
    rig.archive.refresh(rig.session)
    assert (len(files(rig)), numbers_in_index(rig)) == (4, [1, 2, 3])
    assert "Items: 5-8" in rig.compact()
    assert numbers_in_index(rig) == [1, 2]
    rig.reopen()
    rig.archive.refresh(rig.session)
    assert len(files(rig)) == 3


def test_a_failed_write_is_reported(rig):
    rig.append(*ROUND)
    rig.folder.segment(1).mkdir(parents=True)
    with pytest.raises(Refusal) as refusal:
        rig.compact()
    assert refusal.value.data.reason == "storageFailed"
    assert not rig.folder.segment_index.exists()


def test_without_segments_there_are_no_files(rig):
    rig.append(*ROUND)
    assert rig.archive.segments(rig.session).segments == []
    assert not list(rig.folder.path.rglob("*.md"))


def test_what_is_rebuilt_after_a_redaction_lacks_the_text(rig):
    rig.append(user("the key is sk_secret_1"), call("bash", {"command": "login sk_secret_1"}))
    rig.compact(summary="They gave sk_secret_1.")
    assert rig.found("sk_secret_1") == [1, 2]
    rig.archive.close()
    rig.session, _ = rig.store.redact(rig.session, "sk_secret_1", NOW)
    rig.reopen()
    rig.archive.refresh(rig.session)
    assert (rig.found("sk_secret_1"), rig.found("[redacted]")) == ([], [1, 2])
    assert numbers_in_index(rig) == [1]
    assert not any(b"sk_secret_1" in content for content in files(rig).values())
