"""All that was public in the release still is. `scripts/public_surface.py` listed it; never edit the listing."""

from pathlib import Path

from scripts.public_surface import surface


def test_nothing_public_is_removed_or_changed():
    released = [line.split("\t") for line in Path(__file__).with_name("released_surface.tsv").read_text().splitlines()]
    now = surface()
    assert [thing for thing, *_ in released if thing not in now] == []
    assert [f"{thing}: {fact}" for thing, *facts in released for fact in facts if fact not in now[thing]] == []
