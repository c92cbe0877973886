"""What was billed, from each provider's usage object."""

import pytest

from sidecar.dialects.usage import reported_in
from sidecar_protocol import Reported


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 60}},
        {"input_tokens": 100, "output_tokens": 7, "input_tokens_details": {"cached_tokens": 60}},
        {"input_tokens": 40, "output_tokens": 7, "cache_read_input_tokens": 60, "cache_creation_input_tokens": None},
        {"usage": {"inputTokens": 40, "outputTokens": 7, "cacheReadInputTokens": 60}},
        {"promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 2, "thoughtsTokenCount": 5},
    ],
)
def test_each_providers_figures_mean_the_same(usage):
    assert reported_in(usage) == Reported(100, cached=60, output=7)


def test_cache_writes_are_part_of_the_input():
    assert reported_in({"input_tokens": 5, "cache_creation_input_tokens": 95}) == Reported(100, cache_write=95)


def test_writes_to_the_one_hour_cache_are_told_apart():
    usage = {"input_tokens": 5, "cache_creation_input_tokens": 95, "cache_creation": {"ephemeral_1h_input_tokens": 60}}
    assert reported_in(usage) == Reported(100, cache_write=95, cache_write_hour=60)
