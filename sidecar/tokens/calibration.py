"""From our own count to the provider's: its last figure, plus our count of what changed since."""

from math import ceil

from sidecar.history.state import Calibration

MIN_SLOPE, MAX_SLOPE = 0.5, 2.5
_FIRST_SLOPE_CAP = 1.3
"""A first figure may include text that we never see, so it says little about the tokenizer."""
_MEMORY_TOKENS = 10_000
"""A step that adds this many tokens moves the slope half way to what that step showed."""
_CUT_SHARE = 0.65
_CUT_MIN_TOKENS = 500
_AGREEING_SHARE = 0.8
_ESTIMATE_SHARE = 0.65
"""The exact count is seldom less than this share of the count without a vocabulary."""


def predicted(calibration: Calibration, estimate: int) -> int:
    """The provider's figure for a request that we count as `estimate`."""
    if not _has_report(calibration):
        return estimate
    if estimate < calibration.estimate:
        return -(-calibration.reported * estimate // calibration.estimate)
    return calibration.reported + ceil(calibration.slope * (estimate - calibration.estimate))


def estimate_within(calibration: Calibration, tokens: int) -> int:
    """The largest estimate that is predicted to take at most `tokens`."""
    if not _has_report(calibration):
        return tokens
    if tokens < calibration.reported:
        return tokens * calibration.estimate // calibration.reported
    near = calibration.estimate + int((tokens - calibration.reported) / calibration.slope)
    # The division rounds, and may land one off on either side.
    return next((n for n in (near + 1, near) if predicted(calibration, n) <= tokens), near - 1)


def calibrated(calibration: Calibration, estimate: int, reported: int) -> Calibration:
    """After the provider counted `reported` tokens in a request that we count as `estimate`."""
    if estimate <= 0 or reported <= 0:
        return calibration
    if not _has_report(calibration):
        return Calibration(estimate, reported, min(max(reported / estimate, MIN_SLOPE), _FIRST_SLOPE_CAP))
    growth, reported_growth = estimate - calibration.estimate, reported - calibration.reported
    slope = calibration.slope
    # A figure that fell shows a rewrite, or reasoning that the provider dropped, and nothing about its tokenizer.
    if growth > 0 and reported_growth > 0:
        shown = min(max(reported_growth / growth, MIN_SLOPE), MAX_SLOPE)
        slope += (shown - slope) * growth / (growth + _MEMORY_TOKENS)
    return Calibration(estimate, reported, round(slope, 4))


def looks_cut(calibration: Calibration, estimate: int, reported: int, estimated: bool) -> bool:
    """Whether the provider read so much less than we sent that it probably dropped some in silence."""
    # Our own count is a floor too: a server that cuts a little more at each step drags the prediction down with it.
    expected = estimate * _ESTIMATE_SHARE if estimated else estimate
    # A figure that bears out our own count is believed, or one report that was too high would stand for good.
    if _has_report(calibration) and reported < expected * _AGREEING_SHARE:
        expected = max(expected, predicted(calibration, estimate))
    return 0 < reported < min(expected * _CUT_SHARE, expected - _CUT_MIN_TOKENS)


def is_implausible(calibration: Calibration) -> bool:
    """Whether no tokenizer explains the figure, although text that we never see still may."""
    return calibration.reported > calibration.estimate * MAX_SLOPE


def _has_report(calibration: Calibration) -> bool:
    return calibration.estimate > 0 and calibration.reported > 0
