"""Descriptive statistics. None of them raises a signal."""

from math import log, sqrt

from fairwatch.audit.signals.wagers import Counts

Z_95 = 1.959964
# In natural logarithms: about twenty to one.
_CLEAR = 3


def ratio_interval(hits: float, trials: float) -> tuple[float, float]:
    """Wilson's 95% interval for a share. With no trials it is everything."""
    if trials <= 0:
        return 0, 1
    hits = min(max(hits, 0), trials)
    centre = hits + Z_95**2 / 2
    margin = Z_95 * sqrt(hits * (trials - hits) / trials + Z_95**2 / 4)
    scale = trials + Z_95**2
    return (
        0 if hits == 0 else (centre - margin) / scale,
        1 if hits == trials else (centre + margin) / scale,
    )


def stands_out(own: Counts, others: Counts, threshold: float) -> bool:
    """Whether a player's or tier's excess is its own, and not a share in everyone's."""
    if others.trials < 1 or _surprise(others, _excess(own)) > -_CLEAR:
        return False
    return _surprise(others, 0) < _CLEAR or _surprise(own, _excess(others)) >= threshold


def _excess(counts: Counts) -> float:
    """The share of the expected misses that were hits."""
    return (counts.hits - counts.expected) / max(counts.trials - counts.expected, 1e-9)


def _surprise(counts: Counts, excess: float) -> float:
    """The log likelihood ratio against this excess; negative if there are fewer hits than that."""
    expected = counts.expected + excess * (counts.trials - counts.expected)
    pairs = (counts.hits, expected), (counts.trials - counts.hits, counts.trials - expected)
    surprise = sum(seen * log(seen / max(due, 1e-9)) for seen, due in pairs if seen > 0)
    return surprise if counts.hits > expected else -surprise
