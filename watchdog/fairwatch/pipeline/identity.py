"""A database holds the audit of one program on one cluster, and refuses any other."""

import structlog

from fairwatch.audit.casino import Casino
from fairwatch.chain.rpc import Rpc
from fairwatch.errors import FairwatchError
from fairwatch.pipeline.monitor.rule_changes import remember_rules
from fairwatch.pipeline.runtime import Runtime
from fairwatch.store.session import Session

log = structlog.get_logger()


def claim_for_program(session: Session, casino: Casino) -> None:
    session.lock("identity")
    program = session.state.get("program_id", str)
    if program is None:
        session.state.put("program_id", casino.program)
        remember_rules(session, casino)
    elif program != casino.program:
        raise FairwatchError(
            f"The database holds the audit of {program}, not of {casino.program}. "
            "Give each program a database of its own with --db."
        )
    elif session.state.get("rules", str) == casino.fingerprint():
        remember_rules(session, casino)  # The first release kept only their fingerprint.


def warn_of_changed_rules(session: Session, casino: Casino) -> None:
    if session.state.get("rules", str) != casino.fingerprint():
        log.warning(
            "the IDL or the rules changed; `fairwatch reaudit` applies them to stored rounds"
        )


def known_cluster(session: Session) -> str | None:
    return session.state.get("genesis_hash", str)


async def remember_cluster(runtime: Runtime, rpc: Rpc) -> None:
    """No node need answer at start-up, so this waits for the first that names its cluster."""
    await rpc.cluster_named.wait()
    await runtime.write(
        "service", lambda session: session.state.put("genesis_hash", rpc.genesis_hash)
    )
