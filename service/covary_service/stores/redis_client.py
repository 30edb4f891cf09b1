"""From a URL to a redis-py client, for one address or for the primary that Sentinel names."""

from typing import Any
from urllib.parse import urlsplit

from redis.asyncio import ConnectionPool, Redis
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.asyncio.sentinel import Sentinel
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError, ReadOnlyError

TIMEOUT = 2.0  # seconds
_SENTINEL_PORT = 26379


def open_clients(url: str, password: str | None) -> list[Redis]:
    """The client for the data, and then those for its sentinels, which need closing too."""
    options: dict[str, Any] = {"password": password, "socket_timeout": TIMEOUT, "socket_connect_timeout": TIMEOUT}
    if url.startswith("rediss"):
        options["ssl_check_hostname"] = True
    # A retry is on a new connection. An idle one may have been closed, or lead to a primary that is now a replica.
    retry = Retry(NoBackoff(), 1, (ConnectionError, ReadOnlyError))
    try:
        if "+sentinel" in urlsplit(url).scheme:
            clients = _through_sentinels(url, options, retry)
        else:
            clients = [Redis.from_pool(ConnectionPool.from_url(url, retry=retry, **options))]
        clients[0].connection_pool.make_connection()  # type: ignore[no-untyped-call]
    except (ValueError, TypeError):  # their text may quote the password
        raise ValueError(
            "--state is not a valid Redis URL; the form is redis://USER@HOST:PORT/DATABASE, "
            "or redis+sentinel://USER@HOST:PORT,HOST:PORT/NAME/DATABASE"
        ) from None
    return clients


def _through_sentinels(url: str, options: dict[str, Any], retry: Retry) -> list[Redis]:
    parts = urlsplit(url)
    login, _, hosts = parts.netloc.rpartition("@")
    name, _, database = parts.path.strip("/").partition("/")
    entries = [urlsplit(f"//{host}") for host in hosts.split(",")]
    addresses = [(entry.hostname or "", entry.port or _SENTINEL_PORT) for entry in entries]
    if not (name and all(host for host, _ in addresses)):
        raise ValueError
    options |= parse_url(f"redis://{login}@?{parts.query}")
    options["ssl"] = parts.scheme.startswith("rediss")
    # A sentinel without a password refuses a login, so the URL must say whether they have one.
    logs_in = options.pop("sentinel_login", "") == "true"
    own = {key: value for key, value in options.items() if logs_in or key not in ("username", "password")}
    manager = Sentinel(addresses, sentinel_kwargs=own)
    return [manager.master_for(name, **options, db=int(database or 0), retry=retry), *manager.sentinels]
