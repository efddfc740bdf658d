"""What an audit of the sample history finds under inferred layouts."""

from tests.support.data import EXPECTED, outline

# No win in it reached the cap. So the cap stays unknown, and its one short payout is no mismatch.
WITHOUT_THE_CAP = (
    EXPECTED["rounds"] | {"mines": {"verified": 66, "mismatch": 10, "void": 1, "unverifiable": 1}},
    [each for each in outline(EXPECTED)[1] if each[0] != "payout_mismatch"],
)
