"""A gallery in a PostgreSQL database."""

import re
import time
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection, LargeBinary, Table, create_engine, make_url
from sqlalchemy.exc import ArgumentError

from sellion.errors import GalleryError, import_extra
from sellion.gallery import schema
from sellion.gallery.database import Database
from sellion.gallery.refusals import BusyError

VACUUM_SECONDS = 10.0  # how long older transactions are given to end
_WRITER_LOCK = int.from_bytes(b"sellion")
_LOCK_NOT_AVAILABLE = "55P03"
_URL_FORM = "postgresql://user:password@host/database, with any @ or ? in the password as %40 or %3F"
# A server that has vanished is given up on, where TCP's own defaults would wait for hours.
_NETWORK = {"connect_timeout": "10", "keepalives_idle": "10", "keepalives_interval": "2", "tcp_user_timeout": "20000"}


class Postgres(Database):
    _advice = "check the URL, that the server runs and has room, and that this user may use the database"

    def __init__(self, text: str) -> None:
        try:
            url = make_url(text)
            # With a stray @, the driver would take part of the password for the host, and quote it.
            if url.get_backend_name() not in ("postgresql", "postgres") or re.search("[@?].*@", text):
                raise ValueError
        except (ArgumentError, ValueError):
            raise GalleryError(f"the gallery's URL can't be used; write it as {_URL_FORM}") from None
        import_extra("psycopg", "postgres")
        self.name = url.set(query={}).render_as_string(hide_password=True)
        self._engine = create_engine(
            url.set(drivername="postgresql+psycopg", query={**_NETWORK, **url.query}),
            isolation_level="READ COMMITTED",  # so that a writer sees what came before its turn
            pool_pre_ping=True,
            max_overflow=-1,  # writers that wait must not use up the readers' connections
            hide_parameters=True,
            connect_args={"prepare_threshold": None},  # prepared statements break when a newer release alters a table
        )

    def lay_out(self, connection: Connection) -> None:
        """ANALYZE would copy whole values into pg_stats, where they outlive their rows."""
        super().lay_out(connection)
        for table in schema.metadata.tables.values():
            for column in table.columns:
                if isinstance(column.type, LargeBinary):
                    connection.exec_driver_sql(f"ALTER TABLE {table.name} ALTER {column.name} SET STATISTICS 0")

    def make_room(self) -> None:
        """The database is its administrator's to make."""

    def compact(self, timeout: float) -> None:
        for table in schema.ERASABLE:
            deadline = time.monotonic() + min(timeout, VACUUM_SECONDS)
            while not self._vacuum(table):
                if time.monotonic() > deadline:
                    raise BusyError(
                        f"erased rows are still in {self.name}, since an older transaction, a backup or a replica may"
                        " need them; prune again when that has ended"
                    )
                time.sleep(0.5)

    def repair(self, mend: bool, timeout: float) -> str | None:
        """The server looks after its own pages."""
        return None

    def _vacuum(self, table: Table) -> bool:
        """Whether no old row is left. The server says so only in a notice, and is no louder about skipping a table."""
        details: list[str] = []

        def hear(notice: Any) -> None:
            details.append(notice.message_detail or "")

        with suppress(BusyError), self._connection() as connection:
            run = connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql
            session: Any = connection.connection.driver_connection
            session.add_notice_handler(hear)
            connection.detach()  # with its settings, it is not fit for the pool
            run("SET lock_timeout = '1s'")  # searches queue behind a VACUUM that waits
            run(f"VACUUM (FULL, VERBOSE) {table.name}")
            if not (kept := re.search(r"\d+", "".join(details))):  # in any language, that count comes first
                raise GalleryError(
                    f"erased rows are still in {self.name}, since this user may not vacuum it; prune as its owner"
                )
            return int(kept[0]) == 0
        return False

    def _begin(self, connection: Connection, write: bool, timeout: float) -> None:
        reading = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
        opening = f"SELECT pg_advisory_xact_lock({_WRITER_LOCK})" if write else reading
        connection.exec_driver_sql(f"SET LOCAL lock_timeout = {max(round(1000 * timeout), 1)}; {opening}")

    def _explained(self, error: Exception) -> GalleryError:
        return self.busy() if getattr(error, "sqlstate", None) == _LOCK_NOT_AVAILABLE else super()._explained(error)
