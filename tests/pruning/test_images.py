import pytest

from sidecar.history import events as ev
from tests.support.checkers import DIALECTS
from tests.support.checkers.builders import png
from tests.support.core import Host


def shown(host, count, **image):
    for n in range(count):
        host.reply("Next.")
        host.append(host.say.user_with_image(f"Screen {n}", png(**image)))
    return host


def with_image(host):
    return [any(item.media for item in entry.items) for entry in host.history.entries if entry.starts_turn]


def test_after_a_413_the_oldest_images_go_until_the_bytes_fit():
    host = shown(Host(window=100_000), 40, size=1_000_000)
    assert len(host.prepare().text) > 32_000_000
    assert host.report_error("Request exceeds the maximum size of 32 MB", 413).retry
    assert len(host.prepare().text) <= 16_000_000
    assert with_image(host) == sorted(with_image(host)) and with_image(host)[-1]


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(("facts", "width"), [({"max_images": 20}, 64), ({"many_images": 20}, 2400)])
def test_the_newest_images_stay_within_the_limit_and_the_others_leave_a_note(dialect, facts, width):
    host = shown(Host(dialect, 200_000, facts=facts), 25, width=width)
    assert "the original is in item 2." in host.prepare().text
    assert with_image(host) == [False] * 15 + [True] * 10
    assert host.original(2).items[-1].media


def test_eviction_goes_down_to_half_so_that_it_is_rare():
    host = Host(window=100_000, max_body_bytes=1_000_000)
    for _ in range(30):
        assert len(shown(host, 1, size=100_000).prepare().text) < 1_000_000
    assert len(host.logged(ev.Reduced)) <= 4


def test_a_pinned_image_goes_last():
    host = shown(Host(facts={"max_images": 4}), 5)
    host.pin(2)
    host.prepare()
    assert with_image(host) == [True, False, False, False, True]
