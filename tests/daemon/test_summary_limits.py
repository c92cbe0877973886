"""The call for a summary obeys the limits that the session's own requests have just met."""

from tests.machine.reference import request_tokens
from tests.support.checkers.builders import png
from tests.support.host import Summarizer, model_of, text_of


def test_it_obeys_a_limit_on_bytes_that_a_413_taught(daemon):
    chat = daemon.chat(model := Summarizer(), window=200_000)
    for number in range(20):
        chat.append(*chat.build.reply("Next."), chat.build.user_with_image(f"Screen {number}", png(size=100_000)))
    chat.prepare()
    error = {"status": 413, "body": "Request exceeds the maximum size of 1 MB"}
    assert chat.call("context/report", error=error)["retry"]
    assert chat.compact()["strategy"] == "single"
    assert max(len(text_of(call)) for call in model.calls) < 1_000_000


def test_it_fits_the_smaller_model_after_a_switch(daemon):
    chat = daemon.chat(model := Summarizer(), window=100_000)
    chat.fill(30)
    chat.call("session/open", model=model_of(12_000, "small"))
    chat.say("Go on.")
    assert chat.prepare()["usage"]["size"] == 12_000
    assert max(request_tokens(call["messages"]) + call["maxOutputTokens"] for call in model.calls) <= 12_000
