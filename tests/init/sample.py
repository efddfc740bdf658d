"""What an audit of the sample history finds under inferred layouts."""

from tests.support.data import EXPECTED, outline

# No win in it reached the cap, so the cap stays unknown. Its one short payout is then no proof,
# but it is less than another win's, which no one cap explains.
WITHOUT_THE_CAP = (
    EXPECTED["rounds"] | {"mines": {"verified": 66, "mismatch": 10, "void": 1, "unverifiable": 1}},
    sorted(
        ("terms_changed", "mines", "") if each[0] == "payout_mismatch" else each
        for each in outline(EXPECTED)[1]
    ),
)
