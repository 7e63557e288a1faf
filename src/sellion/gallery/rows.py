"""Reading and writing rows, for any of a gallery's tables."""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, Table, func, insert, literal, select, update
from sqlalchemy.exc import DBAPIError

from sellion.gallery.sqlite import is_malformed

Ids = Sequence[int]  # a range, or a list short enough for one statement


def batches(ids: Ids, size: int = 500) -> Iterator[Ids]:
    return (ids[start : start + size] for start in range(0, len(ids), size))


def fetch(connection: Connection, query: Select[Any], column: ColumnElement[int], ids: Ids) -> list[Any]:
    """The rows whose `column` is among `ids`. Any on a damaged page count as missing, so as to spoil no others."""
    among = column.between(ids.start, ids.stop - 1) if isinstance(ids, range) else column.in_(ids)
    try:
        with connection.execute(query.where(among)) as result:
            return list(result.cursor.fetchall())  # the driver's own tuples, since there may be millions
    except (DBAPIError, connection.dialect.loaded_dbapi.Error) as error:
        if not is_malformed(getattr(error, "orig", error)):
            raise
    halves = [ids[: len(ids) // 2], ids[len(ids) // 2 :]] if len(ids) > 1 else []
    return [row for half in halves for row in fetch(connection, query, column, half)]


def highest(connection: Connection, key: ColumnElement[int]) -> int | None:
    """None if the table is empty, or its last page is damaged."""
    rows = fetch(connection, select(func.max(key)), literal(1), [1])
    return rows[0][0] if rows else None


def append(connection: Connection, table: Table, rows: Sequence[tuple[Any, ...]]) -> None:
    if rows:
        names = [column.name for column in table.columns if column is not table.autoincrement_column]
        connection.execute(insert(table), [dict(zip(names, row, strict=True)) for row in rows])


def empty(connection: Connection, table: Table, *which: ColumnElement[bool]) -> int:
    """Not a DELETE: `schema` says why."""
    nothing = {column.name: None for column in table.columns if not column.primary_key}
    return connection.execute(update(table).where(*which).values(nothing)).rowcount
