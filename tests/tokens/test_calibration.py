from statistics import median, quantiles

from hypothesis import given
from hypothesis import strategies as st
from tiktoken import get_encoding

from sidecar.dialects.media import media_tokens
from sidecar.dialects.models import ModelFacts
from sidecar.dialects.registry import dialect_named
from sidecar.history.state import Calibration
from sidecar.tokens.calibration import MAX_SLOPE, MIN_SLOPE, calibrated, estimate_within, looks_cut, predicted
from sidecar.tokens.counter import Counter, items_tokens
from tests.support.places import shared, shared_json

COUNTS = st.integers(0, 2_000_000)


def after(*reports):
    calibration = Calibration()
    for estimate, reported in reports:
        calibration = calibrated(calibration, estimate, reported)
    return calibration


def test_before_any_report_our_own_count_stands():
    assert predicted(Calibration(), 1234) == estimate_within(Calibration(), 1234) == 1234


def test_a_compaction_shrinks_the_reported_figure_in_proportion():
    assert predicted(after((150_000, 180_000)), 25_000) == 30_000


def test_the_slope_of_another_tokenizer_is_learned_beside_a_fixed_overhead():
    assert abs(after(*((n, 9000 + int(1.6 * n)) for n in range(2000, 60_000, 2000))).slope - 1.6) < 0.01


def test_one_wild_report_barely_moves_the_slope():
    assert after((10_000, 10_000), (10_100, 90_000)).slope < 1.02


@given(st.lists(st.tuples(COUNTS, COUNTS), max_size=4), COUNTS)
def test_estimate_within_is_the_largest_that_fits(reports, tokens):
    calibration = after(*reports)
    largest = estimate_within(calibration, tokens)
    assert predicted(calibration, largest) <= tokens < predicted(calibration, largest + 1)
    assert MIN_SLOPE <= calibration.slope <= MAX_SLOPE


def test_a_silent_cut_is_told_from_a_leaner_tokenizer():
    assert looks_cut(Calibration(), 20_000, 4096, estimated=True)
    assert looks_cut(after((6000, 4096), (6500, 4096)), 7000, 4096, estimated=False)
    assert not looks_cut(Calibration(), 20_000, 16_000, estimated=False)
    assert not looks_cut(Calibration(), 20_000, 12_000, estimated=True)
    assert not looks_cut(Calibration(), 300, 100, estimated=False)


def prediction_errors(name):
    """After the agent's own compaction only the growth is known, so the first report then sets a new base."""
    count, parse = Counter.exact(get_encoding("o200k_base").encode_ordinary), dialect_named("openai-chat").parse
    messages = shared_json(f"transcripts/openai-chat/{name}")
    calibration, estimate, counted, compactions = Calibration(), 0, 0, None
    for row in shared_json(f"transcripts/usage/{name}"):
        for message in messages[counted : row["message_index"]]:
            estimate += items_tokens(parse(message), count, lambda media: media_tokens(media, ModelFacts()))
        counted, reported = row["message_index"], row["prompt_tokens"]
        if reported and estimate:
            if row["compactions_before"] == compactions:
                yield predicted(calibration, estimate) / reported - 1
            calibration, compactions = calibrated(calibration, estimate, reported), row["compactions_before"]


def test_predictions_on_real_usage_are_within_two_percent_at_the_median():
    errors = {path.name: list(prediction_errors(path.name)) for path in sorted(shared("transcripts/usage").iterdir())}
    errors["all"] = [error for each in errors.values() for error in each]
    for name, each in errors.items():
        sizes, low = [abs(error) for error in each], sum(error < -0.05 for error in each)
        print(f"{name}: median {median(sizes):.2%}, p95 {quantiles(sizes, n=20)[-1]:.2%}, low {low} of {len(each)}")
        assert median(sizes) <= 0.02
