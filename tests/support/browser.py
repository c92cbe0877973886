"""Chromium, for the tests that need a real browser."""

from tests.support.debian import debian_program

OFFLINE_FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


def chromium() -> str:
    return debian_program(["chromium", "chromium-browser"], ["chromium", "fonts-dejavu-core"])
