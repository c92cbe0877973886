"""Both SDK summarizers against llama.cpp. This tests the plumbing: the model is too small to judge summaries by."""

import anyio
import pytest

from sidecar.config.settings import SummarizerSettings
from sidecar.history.items import Item
from sidecar.summarizers.choice import summarizer_for
from sidecar.summarizers.writer import write_summary
from sidecar.tokens.counter import ESTIMATE
from tests.summarizers.briefs import brief, with_own_request

pytestmark = [pytest.mark.model, pytest.mark.anyio]

TALK = ("Please fix the login page, which crashes on an empty password.", Item("assistant", "I added a check for it."))


@pytest.fixture(params=[("openai", "openai-chat", "/v1"), ("anthropic", "anthropic", "")], ids=lambda each: each[0])
def write(request, llama_server):
    name, dialect, path = request.param

    async def write(*items, model):
        settings = SummarizerSettings(model=model, base_url=llama_server.url + path, timeout_s=240)
        asked = with_own_request(brief(*items, dialect=dialect, max_tokens=200))
        steps = []
        summarizer = summarizer_for(name, settings, {}, None)
        written = await write_summary(asked, summarizer, ESTIMATE, steps.append, anyio.Semaphore(1))
        print(written.text, steps)
        assert written.summarizer == name
        assert len(written.text.split()) >= 10
        return steps

    return write


@pytest.mark.parametrize("model", ["own-model", "another-model"])
async def test_a_real_summary_is_accepted(write, model):
    assert await write(*TALK, model=model) == []


async def test_a_real_overflow_teaches_the_window(write):
    [step] = await write(*TALK, Item("tool_result", "The test of the login page passed again. " * 400), model="other")
    assert "overflowed" in step
