"""What the tests against llama.cpp share. They test the plumbing: the model is too small to judge answers by."""

import itertools

import anthropic
import openai

TIMEOUT_S = 240
DIALECTS = {"openai": "openai-chat", "anthropic": "anthropic"}

_PLACES = ("login page", "search box", "billing form", "photo gallery", "help menu", "order list", "user profile")
_FAULTS = ("loads slowly", "loses what was typed", "shows the wrong date", "crashes on a phone", "ignores the keyboard")


def base_url(server, route):
    return server.url + "/v1" * (route == "openai")


def create_of(server, route):
    given = {"base_url": base_url(server, route), "api_key": "none", "max_retries": 0, "timeout": TIMEOUT_S}
    return (
        openai.OpenAI(**given).chat.completions.create
        if route == "openai"
        else anthropic.Anthropic(**given).messages.create
    )


def complaints(sentences):
    """Endless user messages, of about 14 tokens a sentence."""
    pairs = zip(itertools.cycle(_PLACES), itertools.cycle(_FAULTS))
    while True:
        chosen = itertools.islice(pairs, sentences)
        yield " ".join(f"A customer wrote to say that the {place} {fault}." for place, fault in chosen)


def talk(turns, sentences):
    """Valid in both dialects."""
    return [
        message
        for text in itertools.islice(complaints(sentences), turns)
        for message in ({"role": "user", "content": text}, {"role": "assistant", "content": "I have noted that."})
    ]
