"""The PostgreSQL server of ``--storage``. Loads without torch."""

import os
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from nas.extras import require
from search_spaces.errors import InputError


@dataclass(frozen=True)
class Database:
    """The address of a PostgreSQL database, and the name of a study in it."""

    place: str  # the URL after its scheme, with no password
    study: str = ""

    @property
    def url(self) -> str:
        """The URL as SQLAlchemy takes it."""
        return f"postgresql+psycopg://{self.place}"

    @property
    def name(self) -> str:
        """The name of the database."""
        return urlsplit(self.url).path.strip("/")

    def __str__(self) -> str:
        return f"postgresql://{self.place}"


def database_at(url: str) -> Database:
    """Return the database that ``url`` names.

    A password moves into this process's environment, which workers inherit, so that nothing can log or store it.
    """
    scheme, _, rest = url.strip().partition("://")
    if scheme.lower().partition("+")[0] not in ("postgresql", "postgres"):
        raise InputError("--storage takes a URL such as postgresql://USER@HOST/DATABASE. One machine needs none.")
    require("cluster", "--storage", "psycopg")
    # A password may hold any character, escaped or not, whether it follows the user's name or is in the query.
    query_first = "password=" in rest and "@" not in rest[: rest.index("password=")]
    login, at, address = ("", "", rest) if query_first else _split_login(rest)
    user, _, password = login.partition(":")
    address, _, query = address.partition("?")
    options = dict(parse_qsl(query.replace("+", "%2B")))
    if password := options.pop("password", unquote(password)):
        os.environ["PGPASSWORD"] = password
    database = Database(f"{user}{at}{address}{'?' * bool(options)}{urlencode(options)}")
    try:
        _ = urlsplit(database.url).port
    except ValueError:
        raise InputError("--storage: the URL's host or port is not valid") from None
    return database


def _split_login(rest: str) -> tuple[str, str, str]:
    head, word, tail = rest.partition("password=")
    login, at, address = head.rpartition("@")
    return login, at, address + word + tail
