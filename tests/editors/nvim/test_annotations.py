"""This needs no editor, so a change to the protocol meets it in `make test`."""

import runpy

from tests.support.nvim import PLUGIN


def test_the_annotations_match_the_protocol():
    generated = runpy.run_path(str(PLUGIN / "scripts/annotate.py"))["render"]()
    advice = "In clients/nvim, run: python scripts/annotate.py > lua/sidecar/_protocol.lua"
    assert (PLUGIN / "lua/sidecar/_protocol.lua").read_text() == generated, advice
