"""Open a decision log, in an SQLite file or at any SQLAlchemy URL."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from ise_dspy.data.log_tables import FORMAT, FORMAT_VERSION, TABLES
from ise_dspy.errors import InputError, IseError, LogError
from ise_dspy.upgrade import upgrade

TIMEOUT = 10  # Seconds to wait for a connection, or for another process's write to a file.

Place = str | os.PathLike[str]


class Database:
    """An open log. Its `name` holds no password, so it is safe to print. A `read_only` log is never changed."""

    def __init__(self, place: Place, *, create: bool = False, read_only: bool = False) -> None:
        url = _url_of(os.fspath(place))
        self.file = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        self.name = str(self.file or url.set(query={}).render_as_string(hide_password=True))
        if self.file:
            _check_file(self.file, create)
        self.engine = _engine(url, self.name)
        try:
            self._prepare(create, read_only)
        except IseError:
            self.close()
            raise

    @contextmanager
    def transaction(self, failure: type[IseError] = LogError) -> Iterator[sql.Connection]:
        try:
            with self.engine.begin() as connection:
                yield connection
        except SQLAlchemyError as error:
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            fix = "Check that it is a decision log, and that its disk has room" if self.file else "Check its server"
            raise failure(f"Cannot use the log {self.name}: {cause}. {fix}.") from None

    def close(self) -> None:
        self.engine.dispose()

    def _prepare(self, create: bool, read_only: bool) -> None:
        """Upgrade the tables, or create them. A file that holds other tables is not ours to write in."""
        with self.transaction(InputError) as connection:
            tables = set(sql.inspect(connection).get_table_names())
            if FORMAT.name in tables and connection.scalar(sql.select(FORMAT)) is not None:
                upgrade("log", connection, f"The log {self.name}", read_only=read_only)
                return
        if not create or (self.file and tables - TABLES.tables.keys()):
            raise InputError(f"{self.name} is not a decision log. `ise serve --log NEW.db` writes one.")
        self._create()

    def _create(self) -> None:
        def create(connection: sql.Connection) -> None:
            if self.file:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            TABLES.create_all(connection)
            if connection.scalar(sql.select(FORMAT)) is None:
                connection.execute(FORMAT.insert().values(version=FORMAT_VERSION))

        for pause in (0.05, 0.2, 0.5):  # Replicas that start together race to make the tables.
            with suppress(DBAPIError), self.engine.begin() as connection:
                return create(connection)
            time.sleep(pause)
        with self.transaction(InputError) as connection:
            return create(connection)


@contextmanager
def opened(place: Place) -> Iterator[sql.Connection]:
    """One transaction that reads a log."""
    database = Database(place, read_only=True)  # Its pool has one connection, which keeps any temporary view.
    try:
        with database.transaction() as connection:
            yield connection
    finally:
        database.close()


def _url_of(place: str) -> sql.URL:
    if "://" not in place:
        return sql.URL.create("sqlite", database=os.path.abspath(os.path.expanduser(place)))  # noqa: PTH100, PTH111
    try:
        return sql.make_url(place.replace("postgres://", "postgresql://", 1))  # Hosting services spell it both ways.
    except (SQLAlchemyError, ValueError):
        raise InputError("Cannot read the log's URL. Write it like postgresql://USER@HOST:5432/DATABASE.") from None


def _check_file(path: Path, create: bool) -> None:
    try:
        if str(path) in (".", ":memory:") or path.is_dir():
            raise InputError(f"A log needs a file's name, such as decisions.db, not {path}.")
        if create and not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(mode=0o600)  # SQLite gives its side files the same mode.
        path.stat()
    except OSError as error:
        raise InputError(f"Cannot open the log {path}: {error.strerror}. Check the path.") from None


def _engine(url: sql.URL, name: str) -> sql.Engine:
    backend = url.get_backend_name()
    waits = {"sqlite": {"timeout": TIMEOUT}, "postgresql": {"connect_timeout": TIMEOUT}}.get(backend, {})
    try:
        engine = sql.create_engine(url, connect_args=waits, hide_parameters=True, pool_pre_ping=backend != "sqlite")
    except (ImportError, SQLAlchemyError) as error:
        raise InputError(f"Cannot open the log {name}: {error}. Check the URL, and install its driver.") from None
    if backend == "sqlite":
        sql.event.listen(engine, "connect", _tune)
    return engine


def _tune(connection: Any, _: object) -> None:
    """A commit survives a crash of the process without waiting for the disk, and deleted text is overwritten."""
    connection.execute("PRAGMA synchronous = NORMAL")
    connection.execute("PRAGMA secure_delete = ON")
