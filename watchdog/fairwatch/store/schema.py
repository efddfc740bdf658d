"""The tables as they are today. Each change here needs a migration."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    false,
    text,
)

# Compared byte by byte, as Python and SQLite do, whatever PostgreSQL's locale.
Name = Text().with_variant(Text(collation="C"), "postgresql")
# Only a key declared INTEGER is SQLite's own row number.
RowNumber = BigInteger().with_variant(Integer(), "sqlite")

# SQLite uses a partial index only for a query that repeats its condition word for word.
IS_VERIFIED, NOT_VERIFIED = "verdict = 'verified'", "verdict <> 'verified'"
IS_RARE = f"{NOT_VERIFIED} AND verdict <> 'open'"

metadata = MetaData()


def _partial_index(name: str, *columns: str, where: str) -> Index:
    return Index(name, *columns, sqlite_where=text(where), postgresql_where=text(where))


state = Table(
    "state",
    metadata,
    Column("name", Name, primary_key=True),
    Column("value", Text, nullable=False),
)

rounds = Table(
    "rounds",
    metadata,
    # The id leads the key, or PostgreSQL would scan a whole game until the table is analysed.
    Column("id", Name, primary_key=True),
    Column("game", Name, primary_key=True),
    Column("player", Name, nullable=False),
    Column("counter", BigInteger, nullable=False),
    Column("slot", BigInteger, nullable=False),
    Column("block_index", Integer, nullable=False),
    Column("commitment", LargeBinary),
    Column("start_slot", BigInteger),
    Column("end_slot", BigInteger),
    Column("closed", Boolean, nullable=False),
    Column("verdict", Name, nullable=False),
    Column("generations", Integer, nullable=False),
    Column("context", LargeBinary),
    Column("summary", LargeBinary, nullable=False),
    Column("events", LargeBinary, nullable=False),
    Index("rounds_by_player", "player", "game", "slot", "counter"),
    Index("rounds_by_commitment", "commitment", "slot"),
    Index("rounds_by_slot", "slot"),
    Index("rounds_by_start", "start_slot"),
    Index("rounds_by_end", "end_slot"),
    Index(
        "rounds_unclosed",
        "slot",
        sqlite_where=text("closed = 0"),
        postgresql_where=text("NOT closed"),
    ),
    # For lists. Being partial, they stay small and draw no other query away from its own index.
    _partial_index("rounds_verified", "game", "slot", where=IS_VERIFIED),
    _partial_index("rounds_by_verdict", "game", "verdict", "slot", where=NOT_VERIFIED),
    _partial_index("rounds_rare", "player", "game", "verdict", "slot", where=IS_RARE),
)

# The rounds that belong to one day and began on another, or on the same: how many, and where.
round_days = Table(
    "round_days",
    metadata,
    Column("day", Integer, primary_key=True),
    Column("game", Name, primary_key=True),
    Column("verdict", Name, primary_key=True),
    Column("began", Integer, primary_key=True),
    Column("rounds", BigInteger, nullable=False),
    Column("first_slot", BigInteger, nullable=False),
    Column("last_slot", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

# Leads from a signature to the `slot` of its rounds, in a tenth of the space of a plain index.
signatures = Table(
    "signatures",
    metadata,
    Column("checksum", BigInteger, primary_key=True),
    Column("round_slot", BigInteger, primary_key=True),
    sqlite_with_rowid=False,
)

# For search: the user accounts for which a wallet was paid.
wallets = Table(
    "wallets",
    metadata,
    Column("wallet", Name, primary_key=True),
    Column("player", Name, primary_key=True),
    sqlite_with_rowid=False,
)

# Events that belong to no round under today's IDL, kept for a later one.
loose_events = Table(
    "loose_events",
    metadata,
    Column("signature", Name, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("event", LargeBinary, nullable=False),
    # Set on an input that waits for its round: the game with the player or an alias, and the slot.
    Column("series", Name),
    Column("slot", BigInteger),
    Index("loose_events_by_series", "series", "slot"),
    Index("loose_events_by_slot", "slot"),
)

# Inputs that name no round, under each handle by which one may ask for them.
asides = Table(
    "asides",
    metadata,
    Column("handle", Name, primary_key=True),
    Column("slot", BigInteger, primary_key=True),
    Column("signature", Name, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("event", LargeBinary, nullable=False),
)

SEAT = "seat "
"""With a wallet, the handle of a row in `watches` that leads to a round in which it has a seat."""
watches = Table(
    "watches",
    metadata,
    Column("handle", Name, primary_key=True),
    Column("game", Name, primary_key=True),
    Column("round", Name, primary_key=True),
    Column("first_slot", BigInteger, nullable=False),
    Column("last_slot", BigInteger, nullable=False),
    # An account whose history is yet to be read, or else empty.
    Column("follow", Name, nullable=False),
    Index("watches_to_follow", "follow"),
)

# Leads from a game and an account that stands for a player, to that player.
aliases = Table(
    "aliases",
    metadata,
    Column("series", Name, primary_key=True),
    Column("player", Name, nullable=False),
    sqlite_with_rowid=False,
)

# Changes that the monitor has yet to review, written with the changes themselves.
inbox = Table(
    "inbox",
    metadata,
    Column("seq", RowNumber, primary_key=True),
    Column("body", LargeBinary, nullable=False),
)

findings = Table(
    "findings",
    metadata,
    Column("seq", RowNumber, primary_key=True),
    Column("id", Name, nullable=False),
    Column("check_name", Name, nullable=False),
    Column("severity", Name, nullable=False),
    Column("game", Name),
    Column("round", Name),
    Column("player", Name),
    Column("last_slot", BigInteger),
    Column("status", Name, nullable=False),
    Column("reread", Name),
    Column("reread_failures", Integer, nullable=False),
    Column("reread_at", Double, nullable=False),
    Column("raised_at", Double, nullable=False),
    Column("ended_at", Double),
    Column("body", Text, nullable=False),
    Column("handling", Text),
    Column("first_time", BigInteger),
    Column("last_time", BigInteger),
    Index("findings_by_id", "id", unique=True),
    Index("findings_by_round", "round", "game"),
    Index("findings_by_check", "check_name", "status", "seq", "first_time", "last_time"),
    Index("findings_by_game", "game", "check_name", "status", "seq", "first_time", "last_time"),
    _partial_index("findings_by_player", "player", where="player IS NOT NULL"),
    Index("findings_by_severity", "severity", "status", "last_slot"),
    Index("findings_to_reread", "reread", "reread_at"),
    sqlite_autoincrement=True,
)

# Rows are only ever added.
finding_history = Table(
    "finding_history",
    metadata,
    Column("seq", RowNumber, primary_key=True),
    Column("finding_id", Name, nullable=False),
    Column("body", Text, nullable=False),
    Index("finding_history_by_id", "finding_id", "seq"),
    sqlite_autoincrement=True,
)

# Announced changes that were accepted, each with the finding that it covers, once there is one.
acceptances = Table(
    "acceptances",
    metadata,
    Column("seq", RowNumber, primary_key=True),
    Column("finding_id", Name),
    Column("body", Text, nullable=False),
    sqlite_autoincrement=True,
)

# Each beginning and end of a finding, written with it.
outbox = Table(
    "outbox",
    metadata,
    Column("seq", RowNumber, primary_key=True),
    Column("finding_id", Name, nullable=False),
    Column("status", Name, nullable=False),
    Column("created_at", Double, nullable=False),
    sqlite_autoincrement=True,
)

tallies = Table(
    "tallies",
    metadata,
    Column("period", Integer, primary_key=True),
    Column("start_time", BigInteger, primary_key=True),
    Column("game", Name, primary_key=True),
    Column("name", Name, primary_key=True),
    Column("value", Double, nullable=False),
    sqlite_with_rowid=False,
)

slot_hashes = Table(
    "slot_hashes",
    metadata,
    Column("slot", RowNumber, primary_key=True, autoincrement=False),
    Column("parent_slot", BigInteger, nullable=False),
    Column("parent_hash", LargeBinary, nullable=False),
)

# Ranges of slots whose signatures are yet to be listed.
spans = Table(
    "spans",
    metadata,
    Column("first_slot", BigInteger, primary_key=True),
    Column("last_slot", BigInteger, primary_key=True),
    Column("of_list", Text, primary_key=True, server_default=""),
    Column("anchored", Boolean, nullable=False),
    Column("cursor", Text),
    Column("failures", Integer, nullable=False),
    Column("retry_at", Double, nullable=False),
    Column("gap_since", Double),
)

# Transactions that are listed and yet to be fetched.
pending = Table(
    "pending",
    metadata,
    Column("signature", Name, primary_key=True),
    Column("slot", BigInteger, nullable=False),
    Column("block_index", Integer),
    Column("block_time", BigInteger),
    Column("failures", Integer, nullable=False),
    Column("retry_at", Double, nullable=False),
    Column("gap_since", Double),
    Index("pending_by_slot", "slot"),
)

# Listed transactions that seem only to mention the program. They wait behind all other work.
deferred = Table(
    "deferred",
    metadata,
    Column("signature", Name, primary_key=True),
    Column("slot", BigInteger, nullable=False),
    Column("block_index", Integer),
    Column("block_time", BigInteger),
    Index("deferred_by_slot", "slot"),
)

# Rounds that were stored after the signals may have passed their slot.
late_rounds = Table(
    "late_rounds",
    metadata,
    Column("id", Name, primary_key=True),
    Column("game", Name, primary_key=True),
    Column("queued_at", Double, nullable=False),
)

# Transactions that the program kept us from judging, until the signals have counted them.
unaudited = Table(
    "unaudited",
    metadata,
    Column("slot", BigInteger, primary_key=True),
    Column("signature", Name, primary_key=True),
)

# The transactions behind the findings that sum up many. `round` is empty where there is none.
cited = Table(
    "cited",
    metadata,
    Column("check_name", Name, primary_key=True),
    Column("about", Name, primary_key=True),
    Column("slot", BigInteger, primary_key=True),
    Column("signature", Name, primary_key=True),
    Column("round", Name, primary_key=True),
    sqlite_with_rowid=False,
)

# For each partition of the bus, the slot up to which its messages are verified.
watermarks = Table(
    "watermarks",
    metadata,
    Column("partition", Integer, primary_key=True, autoincrement=False),
    Column("slot", BigInteger, nullable=False),
)

# Each player's part of the signals' state.
signal_players = Table(
    "signal_players",
    metadata,
    Column("game", Name, primary_key=True),
    Column("player", Name, primary_key=True),
    Column("state", LargeBinary, nullable=False),
)

# Each signal's highest evidence by period, for the charts.
signal_evidence = Table(
    "signal_evidence",
    metadata,
    Column("period", Integer, primary_key=True),
    Column("start_time", BigInteger, primary_key=True),
    Column("game", Name, primary_key=True),
    Column("check_name", Name, primary_key=True),
    Column("evidence_log10", Double, nullable=False),
    Column("threshold_log10", Double, nullable=False),
    Column("rounds", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

# The evidence of a game's, a player's or a tier's test after each batch, while it is notable.
signal_trails = Table(
    "signal_trails",
    metadata,
    Column("game", Name, primary_key=True),
    Column("check_name", Name, primary_key=True),
    Column("player", Name, primary_key=True),
    Column("tier", Name, primary_key=True),
    Column("slot", BigInteger, primary_key=True),
    Column("batch", BigInteger, primary_key=True),
    Column("time", BigInteger),
    Column("evidence_log10", Double, nullable=False),
    Column("threshold_log10", Double, nullable=False),
    sqlite_with_rowid=False,
)

# Starts that were chosen to be measured, or were late.
starts = Table(
    "starts",
    metadata,
    Column("game", Name, primary_key=True),
    Column("round", Name, primary_key=True),
    Column("slot", BigInteger, nullable=False),
    Column("pending", Boolean, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Index("starts_by_slot", "slot"),
    Index("starts_pending", "pending", "slot"),
)

# Where alerts go, each known by a hash of its URL.
destinations = Table(
    "destinations",
    metadata,
    Column("name", Name, primary_key=True),
    Column("kind", Name, nullable=False),
    Column("severities", Text, nullable=False),
    Column("seen_at", Double, nullable=False),
    Column("memory", Text, nullable=False),
)

# The one message that is on its way to each destination.
deliveries = Table(
    "deliveries",
    metadata,
    Column("destination", Name, primary_key=True),
    Column("id", Name, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("failures", Integer, nullable=False),
    Column("retry_at", Double, nullable=False),
    Column("body", LargeBinary, nullable=False),
)

# How far each Kafka partition is stored, written with its batch.
offsets = Table(
    "offsets",
    metadata,
    Column("topic", Name, primary_key=True),
    Column("partition", Integer, primary_key=True),
    Column("next_offset", BigInteger, nullable=False),
)

# What each destination has yet to hear, or has heard begin.
alert_queue = Table(
    "alert_queue",
    metadata,
    Column("destination", Name, primary_key=True),
    Column("finding_id", Name, primary_key=True),
    Column("stage", Name, nullable=False),
    Column("check_name", Name, nullable=False),
    Column("severity", Name, nullable=False),
    Column("live", Boolean, nullable=False),
    Column("since", Double, nullable=False),
    Index("alert_queue_by_stage", "destination", "stage"),
)

ledger = Table(
    "ledger",
    metadata,
    Column("signature", Name, primary_key=True),
    Column("slot", BigInteger, nullable=False),
    Column("booked", Boolean, nullable=False),
    Column("taken", Double, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Index("ledger_by_slot", "booked", "slot"),
)

postings = Table(
    "postings",
    metadata,
    Column("seq", RowNumber, primary_key=True),
    Column("slot", BigInteger, nullable=False),
    Column("body", Text, nullable=False),
    Column("booked", Boolean, nullable=False, server_default=false()),
    Index("postings_by_slot", "booked", "slot"),
)

wanted = Table(
    "wanted",
    metadata,
    Column("signature", Name, primary_key=True),
    Column("slot", BigInteger, nullable=False),
    Column("block_index", Integer),
    Column("block_time", BigInteger),
    *(Column(name, Name, nullable=False) for name in ("kind", "round")),
    *(
        Column(name, Double, nullable=False)
        for name in ("stakes", "wins", "size", "draw", "queued_at", "retry_at")
    ),
    Column("sent_slot", BigInteger),
    Index("wanted_by_slot", "slot"),
    Index("wanted_by_round", "round"),
)

accounts = Table(
    "accounts",
    metadata,
    Column("wallet", Name, primary_key=True),
    Column("token", Name, primary_key=True),
    Column("body", Text, nullable=False),
)

flows = Table(
    "flows",
    metadata,
    Column("seq", RowNumber, primary_key=True),
    Column("slot", BigInteger, nullable=False),
    Column("signature", Name, nullable=False),
    Column("time", BigInteger),
    Column("token", Name, nullable=False),
    Column("kind", Name, nullable=False),
    Column("holder", Name, nullable=False),
    # An amount can pass what a BIGINT holds.
    Column("amount", Text, nullable=False),
    Index("flows_by_kind", "kind", "slot"),
    Index("flows_by_token", "token", "kind", "slot"),
    Index("flows_by_time", "time"),
)

# Games whose true picks someone vouches for. A row that is taken back stays, with who did and why.
witnesses = Table(
    "witnesses",
    metadata,
    Column("id", Name, primary_key=True),
    Column("checksum", BigInteger),
    Column("round", Name),
    Column("body", Text, nullable=False),
    Column("added_at", Double, nullable=False),
    Column("retraction", Text),
)
