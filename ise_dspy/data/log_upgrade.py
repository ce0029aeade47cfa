"""Take a decision log from format 1 to the present one, or show it so to a reader that must not change it."""

import sqlalchemy as sql

from ise_dspy.data.log_tables import DECISIONS, FORMAT, FORMAT_VERSION, LOCK

# What the old columns say of the new ones. The others are null.
_DERIVED = {
    "told": """CASE WHEN decision = 'ACT' THEN "time" END""",
    "taste": "CASE WHEN label = 'ACT' OR (label = 'ABSTAIN' AND decision = 'ACT') THEN TRUE END",
    "explore": """CASE WHEN decided_by = 'explore' OR (decided_by IN ('model', 'screen') AND decision = 'ABSTAIN')
        THEN chance END""",
}


def upgrade(connection: sql.Connection) -> None:
    """Within the caller's transaction, so that a crash leaves the log as it was."""
    connection.execute(LOCK)
    if connection.scalar(sql.select(FORMAT)) == FORMAT_VERSION:  # Another replica was first.
        return
    for column in _missing(connection):
        definition = sql.schema.CreateColumn(column).compile(connection)
        connection.exec_driver_sql(f"ALTER TABLE {DECISIONS.name} ADD COLUMN {definition}")
    connection.execute(DECISIONS.update().values({name: sql.text(value) for name, value in _DERIVED.items()}))
    connection.exec_driver_sql("DROP INDEX IF EXISTS ise_acts")
    for index in DECISIONS.indexes:
        index.create(connection)
    connection.execute(FORMAT.update().values(version=FORMAT_VERSION))


def view_as_upgraded(connection: sql.Connection) -> None:
    """A temporary view takes the table's name, on this connection alone. An older service may still be writing."""
    added = (
        f"CAST({_DERIVED.get(column.name, 'NULL')} AS {column.type.compile(connection.dialect)}) AS {column.name}"
        for column in _missing(connection)
    )
    table = f"{connection.dialect.default_schema_name}.{DECISIONS.name}"
    connection.exec_driver_sql(f"CREATE TEMPORARY VIEW {DECISIONS.name} AS SELECT *, {', '.join(added)} FROM {table}")


def _missing(connection: sql.Connection) -> list[sql.Column]:
    present = {column["name"] for column in sql.inspect(connection).get_columns(DECISIONS.name)}
    return [column for column in DECISIONS.c if column.name not in present]
