"""A window that was declared too large, and the real server's refusal."""

import anthropic
import openai
import pytest

from sidecar_client import Client, Model
from tests.model.rig import DIALECTS, complaints, create_of, talk
from tests.support.places import isolated_environment

pytestmark = [pytest.mark.model, pytest.mark.timeout(900)]

OUTPUT = 60


@pytest.mark.parametrize("route", DIALECTS)
def test_a_conversation_goes_on_after_a_real_overflow(home, llama_server, route):
    real, outcomes = create_of(llama_server, route), []

    def create(**request):
        try:
            reply = real(**request)
        except (openai.BadRequestError, anthropic.BadRequestError) as error:
            outcomes.append("overflow" if "exceed_context_size_error" in str(error.body) else error)
            raise
        outcomes.append("answer")
        return reply

    messages, words = talk(turns=2, sentences=3), complaints(sentences=3)
    with Client(private=True, env=isolated_environment(home)) as client:
        model = Model("small", 16 * llama_server.context, OUTPUT)
        session = client.open(dialect=DIALECTS[route], model=model, options={"summarizer": "extractive"})
        for growth in ([], talk(turns=20, sentences=9), []):
            messages += [*growth, {"role": "user", "content": next(words)}]
            reply = session.send(create, messages, max_tokens=OUTPUT)
            assert reply.choices[0].message.content if route == "openai" else reply.content[0].text
            messages.append(
                reply.choices[0].message if route == "openai" else {"role": "assistant", "content": reply.content}
            )
        status = session.status()
    assert outcomes == ["answer", "overflow", "answer", "answer"]
    assert status.usage.used <= status.usage.size <= llama_server.context - OUTPUT
    assert status.compactions >= 1
    assert status.items == len(messages) - 1
