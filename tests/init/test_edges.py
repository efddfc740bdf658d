import pytest

from fairwatch.init.inference.outcome import mines_edge
from tests.init.test_inference import infer
from tests.support.data import reading
from tests.support.rounds import crash_round, landed


@pytest.mark.parametrize(
    ("mines", "picks", "multiplier", "edge"),
    [(3, 1, 11193, 150), (3, 2, 12792, 150), (24, 1, 246250, 150), (24, 1, 246251, None)],
)
def test_the_published_multipliers_give_their_edge(mines, picks, multiplier, edge):
    assert mines_edge(mines, picks, multiplier) == edge


@pytest.mark.parametrize(
    ("edges", "eras", "mismatches"),
    [
        ([100], [100], 0),
        ([321], None, 1),
        ([200] * 6, [200], 0),
        ([150] * 4 + [777] + [150] * 4, [150], 1),
        ([100] * 6 + [150] * 6 + [100] * 6, [100, 150, 100], 0),
    ],
)
def test_crash_edges(edges, eras, mismatches):
    rounds = [each for n, edge in enumerate(edges) for each in crash_round(n, edge=edge)]
    events = [event for each in landed(*rounds) for event in reading(each).events]
    proposal = infer(events)
    written = proposal.rules.get("crash", {}).get("edges")
    assert (written and [each["bps"] for each in written]) == eras
    trial = proposal.trial(events)
    assert (trial.count("mismatch"), trial.count("verified")) == (
        mismatches,
        len(edges) - mismatches,
    )
