"""The mints that rounds were played in, and the decimals of those that have been read."""

from collections.abc import Collection

from fairwatch.store.session import Session

# Anyone can make a mint and play in it. Past this, only the configuration names more.
MOST_MINTS = 1000
_NAME = "mints"


def stored_mints(session: Session) -> dict[str, int | None]:
    return session.state.get(_NAME, dict[str, int | None]) or {}


def note_mints(session: Session, mints: Collection[str]) -> None:
    if mints and (new := {*mints} - stored_mints(session).keys()):
        session.lock(_NAME)
        stored = stored_mints(session)
        if room := MOST_MINTS - len(stored):
            session.state.put(_NAME, dict.fromkeys(sorted(new)[:room]) | stored)


def save_decimals(session: Session, mint: str, decimals: int) -> None:
    session.lock(_NAME)
    session.state.put(_NAME, stored_mints(session) | {mint: decimals})
