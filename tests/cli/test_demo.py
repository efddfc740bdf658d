import asyncio

from tests.support.service import COMMAND, PATIENCE_SECONDS


async def test_the_demo_verifies_rounds_and_catches_what_it_plants():
    awaited = {
        "http://127.0.0.1:",
        "verified",
        "board_mismatch",
        "payout_mismatch",
        "crash_point_mismatch",
        "seed_reuse",
    }
    demo = await asyncio.create_subprocess_exec(
        *COMMAND, "demo", "--listen", "127.0.0.1:0", stdout=asyncio.subprocess.PIPE
    )
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            while awaited and (line := (await demo.stdout.readline()).decode()):
                awaited = {text for text in awaited if text not in line}
    finally:
        demo.terminate()
        await demo.communicate()
    assert (awaited, demo.returncode) == (set(), 0)
