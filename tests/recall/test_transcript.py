import json
import re

import pytest

from sidecar.errors import Refusal
from sidecar.recall.documents import Address, parse_uri
from sidecar_protocol.common import MessageInfo
from sidecar_protocol.reading import ItemInfo, ReadParams
from tests.recall.rig import NOW, assistant, call, result, user


def read(rig, **params):
    return rig.archive.read(rig.session, ReadParams(rig.session.id, **params))


def pages(rig, **params):
    page = read(rig, **params)
    return [page.item_ids, *(pages(rig, **params | {"cursor": page.next_cursor}) if page.next_cursor else [])]


def document(rig, first, last):
    return rig.archive.document(rig.session, parse_uri(f"sidecar://session/{rig.session.id}/items/{first}-{last}.md"))


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({}, [[1, 2, 5, 6]]),
        ({"limit": 2}, [[1, 2], [5, 6]]),
        ({"limit": 3, "newest_first": True}, [[6, 5, 2], [1]]),
        ({"from_item": 2, "to_item": 5, "limit": 1}, [[2], [5]]),
        ({"from_item": 3, "to_item": 4}, [[]]),
        ({"to_item": 0}, [[]]),
    ],
)
def test_pages_follow_the_branch(rig, params, expected):
    kept = rig.append(user("1"), assistant("2"))
    rig.append(user("3"), assistant("4"))
    rig.rewind(kept)
    rig.append(user("5"), assistant("6"))
    assert pages(rig, **params) == expected


def test_a_page_stops_at_its_bytes_but_holds_one_message(rig):
    rig.append(user("a" * 5_000_000), assistant("b"), user("c"))
    assert pages(rig) == [[1], [2, 3]]


def test_messages_and_info_come_back_as_appended_even_if_dropped(rig):
    message = user("line\r\n") | {"vendor": [1]}
    rig.append(message, info=MessageInfo(meta={"a": 1}), synthetic="reminder")
    rig.drop(1)
    page = read(rig)
    assert json.loads(bytes(page.messages[0])) == message
    assert page.info == [ItemInfo(1, NOW, "reminder", meta={"a": 1}, starts_turn=True, dropped=True)]


@pytest.mark.parametrize("cursor", ["", "x", "-1", "²", "9" * 5000])
def test_a_foreign_cursor_is_refused(rig, cursor):
    with pytest.raises(Refusal, match="cursor"):
        read(rig, cursor=cursor)


def test_a_document_stops_at_its_limit_and_names_the_next(rig):
    rig.append(user("😀" * 300_000), assistant("b" * 300_000), user("last"))
    first = document(rig, 1, 3)
    assert len(first.encode()) <= 512_000
    assert "\n## Item 1 · user" in first
    assert "sidecar://session/Chat-1/items/2-3.md" in first
    assert "\n## Item 3 · user · turn 2\n" in document(rig, 2, 3)


def follow(rig, text, link):
    found = re.search(rf"^{link} <(.+)>$", text, re.MULTILINE)
    return found and rig.archive.document(rig.session, parse_uri(found[1]))


def test_links_lead_through_every_item_in_both_directions(rig):
    for number in range(230):
        rig.append(user(f"Task {number}\n- Later: <no>"), assistant("b" * (300_000 if number % 100 == 7 else 9)))
    page = rig.archive.document(rig.session, Address(rig.session.id, "latest"))
    for link, step in (("- Earlier:", -1), ("- Later:", 1)):
        pages = [page]
        while following := follow(rig, pages[-1], link):
            pages.append(following)
        ids = re.findall(r"^## Item (\d+)", "".join(pages[::step]), re.MULTILINE)
        assert list(map(int, ids)) == list(range(1, 461)) and max(map(len, pages)) <= 512_000
        page = pages[-1]


def test_an_item_too_long_for_a_page_is_whole_in_its_own(rig):
    rig.append(user("a" * 320_000 + "needle" + "a" * 320_000))
    assert "needle" not in (page := document(rig, 1, 1))
    assert "needle" in follow(rig, page, "Too long to show here. All of it:")


def test_arguments_are_unescaped_and_an_edit_is_a_diff(rig):
    edit = {"path": "é.py", "old_string": 'a\nsay("b")', "new_string": "a\nc", "options": {"all": True}}
    rig.append(user("Fix it."), call("edit", edit), result("ok"), call("bash", {"command": "ls\npwd"}))
    text = document(rig, 1, 4)
    assert "# Turn 1\n\n## Item 1 · " in text and "command:\nls\npwd\n" in text
    assert 'path: é.py\noptions.all: true\n```\n\n```diff\n a\n-say("b")\n+c\n```' in text


def test_uris_keep_the_case_of_the_id():
    assert parse_uri("sidecar://session/Chat-1/segment/7.md") == Address("Chat-1", "segment", (7,))
    assert parse_uri("sidecar://session/Chat-1/index.md") == Address("Chat-1", "index")


@pytest.mark.parametrize("uri", ["file:///a", "sidecar://session/../index.md", "sidecar://session/a/segment/x.md"])
def test_other_uris_are_refused(uri):
    with pytest.raises(Refusal, match="URI"):
        parse_uri(uri)
