"""PostgreSQL refuses the writes of a fairwatch that is older than its schema.

A process checks the schema only when it starts. One that is still running after an upgrade would
pass over what it does not know, and record the work as done. Each connection names the latest
revision that its code knows in `fairwatch.revision`; those of the first release name none.
"""

from alembic import op

revision = "0006"
down_revision = "0005"

# Whatever a role does, it records its progress in one of these.
GUARDED = ("state", "offsets", "spans", "pending", "inbox", "findings", "outbox", "deliveries")


def upgrade() -> None:
    # A SQLite file is served by one process.
    if op.get_bind().dialect.name != "postgresql":
        return
    op.execute(
        """
        CREATE OR REPLACE FUNCTION refuse_earlier_fairwatch() RETURNS trigger AS $$
        BEGIN
            IF coalesce(current_setting('fairwatch.revision', true), '')
                < (SELECT version_num FROM alembic_version)
            THEN
                RAISE 'A newer fairwatch has upgraded the database, so this one may not write to '
                    'it. Nothing is lost. Replace this process with the newer release.'
                    USING ERRCODE = 'FW001';
            END IF;
            RETURN NULL;
        END $$ LANGUAGE plpgsql
        """
    )
    for table in GUARDED:
        op.execute(
            f"CREATE TRIGGER refuse_earlier_fairwatch BEFORE INSERT OR UPDATE OR DELETE ON {table} "
            "FOR EACH STATEMENT EXECUTE FUNCTION refuse_earlier_fairwatch()"
        )
