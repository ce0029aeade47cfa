"""The steps between the formats of a decision log. They run in the caller's transaction, so a crash changes nothing."""

import sqlalchemy as sql

from ise_dspy.data.log_tables import DECISIONS, FORMAT, LOCK

# The new columns that can be worked out from format 1's. The other new columns stay null.
_DERIVED = {
    "told": """CASE WHEN decision = 'ACT' THEN "time" END""",
    "taste": "CASE WHEN label = 'ACT' OR (label = 'ABSTAIN' AND decision = 'ACT') THEN TRUE END",
    "explore": """COALESCE(
        (SELECT share FROM ise_shares WHERE ise_shares.id <= ise_decisions.id ORDER BY ise_shares.id DESC LIMIT 1),
        (SELECT share FROM ise_shares ORDER BY ise_shares.id LIMIT 1))""",
}
# Only the program's own ABSTAINs show the share that was explored, as their chance. Other rows take a neighbour's.
_SHARES = """CREATE TEMPORARY TABLE ise_shares AS SELECT id, chance AS share FROM ise_decisions
    WHERE decided_by = 'explore' OR (decided_by IN ('model', 'screen') AND decision = 'ABSTAIN')"""


def version_of(connection: sql.Connection) -> int | None:
    return connection.scalar(sql.select(FORMAT))


def _from_1(connection: sql.Connection, *, read_only: bool) -> None:
    """Format 2 adds the columns and indexes that holds need."""
    if read_only:
        _view_as_2(connection)
        return
    connection.execute(LOCK)
    if version_of(connection) != 1:  # Another replica upgraded it while we waited.
        return
    for column in _missing_columns(connection):
        definition = sql.schema.CreateColumn(column).compile(connection)
        connection.exec_driver_sql(f"ALTER TABLE {DECISIONS.name} ADD COLUMN {definition}")
    _find_shares(connection)
    connection.execute(DECISIONS.update().values({name: sql.text(value) for name, value in _DERIVED.items()}))
    connection.exec_driver_sql("DROP INDEX IF EXISTS ise_acts")
    for index in DECISIONS.indexes:
        index.create(connection)
    connection.execute(FORMAT.update().values(version=2))


def _view_as_2(connection: sql.Connection) -> None:
    """An older service may still be writing, so a reader only hides the table behind a view on its own connection."""
    _find_shares(connection)
    added = (
        f"CAST({_DERIVED.get(column.name, 'NULL')} AS {column.type.compile(connection.dialect)}) AS {column.name}"
        for column in _missing_columns(connection)
    )
    table = f"{connection.dialect.default_schema_name}.{DECISIONS.name}"
    connection.exec_driver_sql(f"CREATE TEMPORARY VIEW {DECISIONS.name} AS SELECT *, {', '.join(added)} FROM {table}")


def _find_shares(connection: sql.Connection) -> None:
    """Without a table of their own, each row of a long run of ACTs would search all that run for its neighbour."""
    connection.exec_driver_sql(_SHARES)
    connection.exec_driver_sql("CREATE INDEX ise_shares_by_id ON ise_shares (id)")


def _missing_columns(connection: sql.Connection) -> list[sql.Column]:
    present = {column["name"] for column in sql.inspect(connection).get_columns(DECISIONS.name)}
    return [column for column in DECISIONS.c if column.name not in present]


STEPS = (_from_1,)
