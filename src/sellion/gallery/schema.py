"""The tables of format 2. Galleries in use depend on them: any change needs a new FORMAT and a way up from this one.

Rows that hold personal data are appended in order of id, and later emptied, but never deleted or enlarged. Either of
those makes SQLite move neighbouring rows between pages, which leaves copies that `secure_delete` doesn't reach.
For the same reason no index holds a name or a template, and there are no foreign keys.
"""

from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, LargeBinary, MetaData, Table

FORMAT = 2

_ID = BigInteger().with_variant(Integer, "sqlite")  # only INTEGER makes SQLite order a table by its key

metadata = MetaData()

header = Table(
    "sellion_gallery",
    metadata,
    Column("format", Integer, primary_key=True, autoincrement=False),
    Column("encrypted", Boolean, nullable=False),
    Column("salt", LargeBinary, nullable=False),
    Column("proof", LargeBinary, nullable=False),  # tells a wrong key from damage
    Column("serial", BigInteger, nullable=False),  # every id comes from this counter, which commits in order
    Column("people", BigInteger, nullable=False),
    Column("scans", BigInteger, nullable=False),
)

people = Table(
    "sellion_people",
    metadata,
    Column("id", _ID, primary_key=True, autoincrement=False),
    Column("person", BigInteger),  # the id of their first scan; a new name is a new row
    Column("tag", LargeBinary),  # a keyed hash of the name
    Column("look", LargeBinary),  # and of its skeleton, which names that look the same share
    Column("name", LargeBinary),
    Index("sellion_people_by_tag", "tag", unique=True),
    Index("sellion_people_by_look", "look"),
    Index("sellion_people_by_person", "person"),
)

scans = Table(
    "sellion_scans",
    metadata,
    Column("id", _ID, primary_key=True, autoincrement=False),
    Column("person", BigInteger),
    Column("digest", LargeBinary),  # of the points that were read, to know the same file again; then the date
    Index("sellion_scans_by_person", "person"),
)

surfaces = Table(
    "sellion_surfaces",
    metadata,
    Column("scan", _ID, primary_key=True, autoincrement=False),
    Column("data", LargeBinary),
)

templates = Table(
    "sellion_templates",
    metadata,
    Column("id", _ID, primary_key=True),
    Column("person", BigInteger),
    Column("fingerprint", LargeBinary),
    Column("scan", BigInteger),
    Column("data", LargeBinary),  # no bytes where the method can't use the scan
    Index("sellion_templates_by_person", "person", "fingerprint", "scan", unique=True),
)

changes = Table(
    "sellion_changes",
    metadata,
    Column("serial", _ID, primary_key=True, autoincrement=False),
    Column("person", BigInteger, nullable=False),
    Column("stamp", BigInteger, nullable=False),  # random, so that a restored backup's history differs from the old
    Index("sellion_changes_by_person", "person"),
)

keys = Table(
    "sellion_keys",
    metadata,
    Column("digest", LargeBinary, primary_key=True),  # of the secret
    Column("data", LargeBinary, nullable=False),
    Column("cleared", BigInteger, nullable=False),  # when its failed attempts will all have been forgotten, in ms
)

audit = Table(
    "sellion_audit",
    metadata,
    Column("id", _ID, primary_key=True, autoincrement=False),
    Column("person", BigInteger, nullable=False),  # never the name, which so goes with the person; 0 for nobody
    Column("expires", BigInteger),  # only decisions do
    Column("data", LargeBinary, nullable=False),
    Index("sellion_audit_by_expiry", "expires"),
)

ERASABLE = people, scans, surfaces, templates, audit
