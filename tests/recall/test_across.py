"""A search across sessions ranks as one search of all their messages does."""

from contextlib import closing
from itertools import islice

import pytest

from sidecar.recall import archive, flat_file
from sidecar.recall.across import SessionSearch
from sidecar.recall.archive import Archive
from sidecar_protocol.reading import SessionSearchParams
from tests.benchmarks.conversation import rounds
from tests.recall.rig import Rig
from tests.storage.script import Script

QUERIES = ["raised value errors", "INC-20", "module_7.py", "odule_1", "数据库", "self return", "the", "absent qzx"]


@pytest.fixture(scope="module")
def sessions(tmp_path_factory):
    """The same messages in four sessions of several blocks, and in one that SQLite ranks."""
    home, work = tmp_path_factory.mktemp("apart"), list(islice(rounds(), 40))
    with closing(Rig(tmp_path_factory.mktemp("together"))) as whole, pytest.MonkeyPatch.context() as patch:
        patch.setattr(flat_file, "_BLOCK_CHARS", 3000)
        patch.setattr(archive, "LARGE_LOG", 0)
        offsets = {}
        for number in range(4):
            part, offsets[f"s{number}"] = Script.create(home, f"s{number}"), whole.session.next_item - 1
            for messages in work[10 * number : 10 * number + 10]:
                part.append(*messages)
                whole.append(*messages)
                Archive(part.store).update_flat_index(part.session)
            part.close()
            assert len(list(flat_file.blocks(part.folder.flat_index))) > 1
        yield home, whole, offsets


def search(home, query, **params):
    running = SessionSearch(home, SessionSearchParams(query, **params))
    assert running.start() == []
    return running.result().hits


@pytest.mark.parametrize("query", QUERIES)
def test_the_order_is_that_of_one_session(sessions, query):
    home, whole, offsets = sessions
    found = [offsets[hit.session_id] + hit.item_id for hit in search(home, query, limit=200)]
    expected = whole.found(query, ranked=True, limit=200)
    assert sorted(found) == sorted(expected)
    assert [offsets[hit.session_id] + hit.item_id for hit in search(home, query, limit=3)] == found[:3]
    if query not in ("odule_1", "the"):  # Parts of words have no score, and one common word has ties.
        assert found[:3] == expected[:3]


@pytest.mark.parametrize("query", QUERIES)
def test_exact_hits_are_those_of_each_session(sessions, query):
    home, whole, offsets = sessions
    hits, expected = search(home, query, exact=True, limit=200), whole.hits(query, limit=200)
    for name, offset in offsets.items():
        own = [(offset + hit.item_id, hit.excerpt) for hit in hits if hit.session_id == name]
        assert own == [(hit.item_id, hit.excerpt) for hit in expected if offset < hit.item_id <= offset + 21]
