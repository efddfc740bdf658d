"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
ROW_NUMBER = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "alert_queue",
        sa.Column("destination", NAME, nullable=False),
        sa.Column("finding_id", NAME, nullable=False),
        sa.Column("stage", NAME, nullable=False),
        sa.Column("check_name", NAME, nullable=False),
        sa.Column("severity", NAME, nullable=False),
        sa.Column("live", sa.Boolean(), nullable=False),
        sa.Column("since", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("destination", "finding_id"),
    )
    op.create_index("alert_queue_by_stage", "alert_queue", ["destination", "stage"])
    op.create_table(
        "deliveries",
        sa.Column("destination", NAME, nullable=False),
        sa.Column("id", NAME, nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("retry_at", sa.Double(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("destination"),
    )
    op.create_table(
        "destinations",
        sa.Column("name", NAME, nullable=False),
        sa.Column("kind", NAME, nullable=False),
        sa.Column("severities", sa.Text(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.Column("memory", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "findings",
        sa.Column("seq", ROW_NUMBER, nullable=False),
        sa.Column("id", NAME, nullable=False),
        sa.Column("check_name", NAME, nullable=False),
        sa.Column("severity", NAME, nullable=False),
        sa.Column("game", NAME),
        sa.Column("round", NAME),
        sa.Column("player", NAME),
        sa.Column("last_slot", sa.BigInteger()),
        sa.Column("status", NAME, nullable=False),
        sa.Column("reread", NAME),
        sa.Column("reread_failures", sa.Integer(), nullable=False),
        sa.Column("reread_at", sa.Double(), nullable=False),
        sa.Column("raised_at", sa.Double(), nullable=False),
        sa.Column("ended_at", sa.Double()),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("seq"),
        sqlite_autoincrement=True,
    )
    op.create_index("findings_by_check", "findings", ["check_name", "status", "seq"])
    op.create_index("findings_by_game", "findings", ["game", "check_name", "status", "seq"])
    op.create_index("findings_by_id", "findings", ["id"], unique=True)
    op.create_index("findings_by_round", "findings", ["round", "game"])
    op.create_index("findings_by_severity", "findings", ["severity", "status", "last_slot"])
    op.create_index("findings_to_reread", "findings", ["reread", "reread_at"])
    op.create_table(
        "inbox",
        sa.Column("seq", ROW_NUMBER, nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("seq"),
    )
    op.create_table(
        "loose_events",
        sa.Column("signature", NAME, nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("event", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("signature", "position"),
    )
    op.create_table(
        "offsets",
        sa.Column("topic", NAME, nullable=False),
        sa.Column("partition", sa.Integer(), nullable=False),
        sa.Column("next_offset", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("topic", "partition"),
    )
    op.create_table(
        "outbox",
        sa.Column("seq", ROW_NUMBER, nullable=False),
        sa.Column("finding_id", NAME, nullable=False),
        sa.Column("status", NAME, nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("seq"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "pending",
        sa.Column("signature", NAME, nullable=False),
        sa.Column("slot", sa.BigInteger(), nullable=False),
        sa.Column("block_index", sa.Integer()),
        sa.Column("block_time", sa.BigInteger()),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("retry_at", sa.Double(), nullable=False),
        sa.Column("gap_since", sa.Double()),
        sa.PrimaryKeyConstraint("signature"),
    )
    op.create_index("pending_by_slot", "pending", ["slot"])
    op.create_table(
        "rounds",
        sa.Column("id", NAME, nullable=False),
        sa.Column("game", NAME, nullable=False),
        sa.Column("player", NAME, nullable=False),
        sa.Column("counter", sa.BigInteger(), nullable=False),
        sa.Column("slot", sa.BigInteger(), nullable=False),
        sa.Column("block_index", sa.Integer(), nullable=False),
        sa.Column("commitment", sa.LargeBinary()),
        sa.Column("start_slot", sa.BigInteger()),
        sa.Column("end_slot", sa.BigInteger()),
        sa.Column("closed", sa.Boolean(), nullable=False),
        sa.Column("verdict", NAME, nullable=False),
        sa.Column("generations", sa.Integer(), nullable=False),
        sa.Column("context", sa.LargeBinary()),
        sa.Column("summary", sa.LargeBinary(), nullable=False),
        sa.Column("events", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", "game"),
    )
    op.create_index("rounds_by_commitment", "rounds", ["commitment", "slot"])
    op.create_index("rounds_by_end", "rounds", ["end_slot"])
    op.create_index("rounds_by_player", "rounds", ["player", "game", "slot", "counter"])
    op.create_index("rounds_by_slot", "rounds", ["slot"])
    op.create_index("rounds_by_start", "rounds", ["start_slot"])
    op.create_index(
        "rounds_unclosed",
        "rounds",
        ["slot"],
        sqlite_where=sa.text("closed = 0"),
        postgresql_where=sa.text("NOT closed"),
    )
    op.create_table(
        "signal_evidence",
        sa.Column("period", sa.Integer(), nullable=False),
        sa.Column("start_time", sa.BigInteger(), nullable=False),
        sa.Column("game", NAME, nullable=False),
        sa.Column("check_name", NAME, nullable=False),
        sa.Column("evidence_log10", sa.Double(), nullable=False),
        sa.Column("threshold_log10", sa.Double(), nullable=False),
        sa.Column("rounds", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("period", "start_time", "game", "check_name"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "signal_players",
        sa.Column("game", NAME, nullable=False),
        sa.Column("player", NAME, nullable=False),
        sa.Column("state", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("game", "player"),
    )
    op.create_table(
        "signatures",
        sa.Column("checksum", sa.BigInteger(), nullable=False),
        sa.Column("round_slot", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("checksum", "round_slot"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "slot_hashes",
        sa.Column("slot", ROW_NUMBER, autoincrement=False, nullable=False),
        sa.Column("parent_slot", sa.BigInteger(), nullable=False),
        sa.Column("parent_hash", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("slot"),
    )
    op.create_table(
        "spans",
        sa.Column("first_slot", sa.BigInteger(), nullable=False),
        sa.Column("last_slot", sa.BigInteger(), nullable=False),
        sa.Column("anchored", sa.Boolean(), nullable=False),
        sa.Column("cursor", sa.Text()),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("retry_at", sa.Double(), nullable=False),
        sa.Column("gap_since", sa.Double()),
        sa.PrimaryKeyConstraint("first_slot", "last_slot"),
    )
    op.create_table(
        "starts",
        sa.Column("game", NAME, nullable=False),
        sa.Column("round", NAME, nullable=False),
        sa.Column("slot", sa.BigInteger(), nullable=False),
        sa.Column("pending", sa.Boolean(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("game", "round"),
    )
    op.create_index("starts_by_slot", "starts", ["slot"])
    op.create_index("starts_pending", "starts", ["pending", "slot"])
    op.create_table(
        "state",
        sa.Column("name", NAME, nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "tallies",
        sa.Column("period", sa.Integer(), nullable=False),
        sa.Column("start_time", sa.BigInteger(), nullable=False),
        sa.Column("game", NAME, nullable=False),
        sa.Column("name", NAME, nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("period", "start_time", "game", "name"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "watermarks",
        sa.Column("partition", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("slot", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("partition"),
    )
