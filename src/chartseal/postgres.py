"""Connections to PostgreSQL, whose errors show neither a password nor a row."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from chartseal.errors import InputError, UnfinishedError, needs_extra

with needs_extra("postgres"):
    import psycopg
    from psycopg.conninfo import conninfo_to_dict

_CONNECT_SECONDS = 20
# A password with an @ or a / in it is read as part of the host or the database, which the driver's message then quotes.
_CAUSES = {
    "password": "the server refused the user or the password. Put the password in PGPASSWORD or ~/.pgpass",
    "does not exist": "the server has no such database or user. Check the URL",
    "pg_hba.conf": "the server's pg_hba.conf does not admit this user from here. Mend that",
    "SSL": "TLS could not be set up. Check the URL's sslmode and sslrootcert",
    "": "the server cannot be reached, or refused the connection. Check its host and port",
}


@contextmanager
def connect(url: str, what: str) -> Iterator[psycopg.Connection[Any]]:
    """In autocommit. `what` names the database in any error of the block."""
    try:
        with _opened(url, what) as db:
            yield db
    except psycopg.OperationalError as error:
        cause = error.diag.message_primary or "the connection was lost"
        raise UnfinishedError(f"{what}: {cause}. Check the server, then run the command again.") from None
    except psycopg.Error as error:
        # Other classes of error may quote a value.
        harmless = isinstance(error, psycopg.ProgrammingError | psycopg.NotSupportedError)
        cause = (harmless and error.diag.message_primary) or type(error).__name__
        raise InputError(f"{what}: {cause}. Check its tables and this role's rights.") from None


def _opened(url: str, what: str) -> psycopg.Connection[Any]:
    options: dict[str, Any] = {"connect_timeout": _CONNECT_SECONDS, "application_name": "chartseal"}
    try:
        options.update(conninfo_to_dict(url), client_encoding="utf8")
        return psycopg.connect(autocommit=True, **options)
    except psycopg.OperationalError as error:
        cause = next(cause for sign, cause in _CAUSES.items() if sign in str(error))
        raise UnfinishedError(f"{what}: {cause}, then run the command again.") from None
    except (psycopg.ProgrammingError, UnicodeError):
        raise InputError(f"{what}: the URL is not valid. Write it as postgresql://USER@HOST:PORT/DATABASE.") from None
