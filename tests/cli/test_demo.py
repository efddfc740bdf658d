from tests.support.service import demo_until


async def test_the_demo_verifies_rounds_and_catches_what_it_plants():
    awaited = {
        "http://127.0.0.1:",
        "verified",
        "board_mismatch",
        "payout_mismatch",
        "crash_point_mismatch",
        "seed_reuse",
    }
    assert await demo_until(awaited) == (set(), 0)
