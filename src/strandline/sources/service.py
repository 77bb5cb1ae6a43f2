"""What the services of readings share: a session, a secret key, and pages that link onward."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterator
from datetime import datetime
from time import monotonic
from typing import Annotated, Any, TypeVar

import httpx
from pydantic import AfterValidator, SecretStr

from strandline.errors import SourceError
from strandline.formats.iso_times import parse_utc
from strandline.net.addresses import shown
from strandline.net.auth import Authenticator
from strandline.net.retry import (
    LoginError,
    QuotaError,
    ThrottledError,
    TransientError,
    retry_after,
    retrying,
)
from strandline.net.session import Request, Session, read_json, server_message, shared
from strandline.settings import invalid
from strandline.sources.readings import TooMuchError
from strandline.tasks import interrupts, trial

T = TypeVar("T")

_SPENT_FOR_S = 60

MOST_PAGES = 50_000
MOST_ROWS = 50_000_000
_MOST_IDLE_PAGES = 10


def _fits_a_header(key: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[!-~]*", text := key.get_secret_value().strip()):
        raise invalid("has spaces or other stray characters.")
    return SecretStr(text)


Key = Annotated[SecretStr, AfterValidator(_fits_a_header)]


class OverloadError(TransientError):
    """A failure that may be chance, or may mean that the request was too large."""

    tries = 2
    final_error = TooMuchError


class ServiceSession(Session):
    """A session in which a 429 holds back every request, until the one that met it gets through."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._throttled = threading.RLock()  # A login may be sent in the midst of a request.
        self._refusal: QuotaError | None = None
        self._spent_until = 0.0
        """Up to when a further 429 is not waited out, since waiting has just failed."""

    def call(self, request: Request, read: Callable[[httpx.Response], T]) -> T:
        is_probe, earlier = False, self._refusal

        def attempt() -> T:
            nonlocal is_probe
            if not is_probe:
                while not self._throttled.acquire(timeout=interrupts.TICK_S):
                    interrupts.check()
                self._throttled.release()
                if self._refusal is not earlier:
                    raise QuotaError(str(self._refusal))
            try:
                with self.open(request) as reply:
                    result = read(reply)
            except ThrottledError:
                if monotonic() < self._spent_until:
                    raise QuotaError(str(self._refusal)) from None
                is_probe = is_probe or self._throttled.acquire(blocking=False)
                raise
            if self._refusal is earlier:
                self._spent_until = 0.0
            return result

        try:
            return retrying(attempt)
        except QuotaError as error:
            if is_probe:
                self._refusal, self._spent_until = error, monotonic() + _SPENT_FOR_S
            raise
        finally:
            if is_probe:
                self._throttled.release()


class EagerAuthenticator(Authenticator):
    """A login that every call needs, so it does not wait to be asked for."""

    def authorization(self, url: httpx.URL) -> str | None:
        with self._lock:
            if self._current is None and url in self.scope:
                self._replace(None)
        return super().authorization(url)


def login_reply(reply: httpx.Response, key: str) -> Any:
    """The JSON of a login's reply, or None if it was refused. `key` declares its address.

    What a server says of a failed login may repeat the password, so none of it is shown.
    """
    if reply.status_code in (400, 401, 403):
        return None
    if reply.is_error:
        message = f"{shown(reply.url)}: the server answered {reply.status_code}."
        if reply.status_code == 429 or reply.is_server_error:
            raise TransientError(message, retry_after(reply.headers.get("Retry-After", "")))
        raise LoginError(f"{message} Check '{key}'.")
    return read_json(reply)


def session(url: str, connections: int) -> Session:
    """The HTTP session that all sources with this URL and connection limit share."""
    return shared(("service", url, connections), lambda: ServiceSession(connections=connections))


def holding(key: str | None) -> Callable[[httpx.Response], Any]:
    """A reader of JSON replies that requires a list of objects under `key`, or at the top.

    Any other reply is retried, so that an error is never taken for an empty page.
    """

    def read(reply: httpx.Response) -> Any:
        body = read_json(reply)
        found = body.get(key) if key and isinstance(body, dict) else None if key else body
        if not isinstance(found, list) or not all(isinstance(each, dict) for each in found):
            said = server_message(reply) if isinstance(body, dict) else ""
            raise TransientError(f"{shown(reply.url)} sent no data{f' ({said})' if said else ''}.")
        return body

    return read


class Paging:
    """Counts the pages of a listing, and raises if the service would never end it."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._pages = self._rows = self._idle = 0
        self._last: list[Any] = []

    def go_past(self, rows: list[Any]) -> None:
        """Count a page that says there is another."""
        self._pages, self._rows = self._pages + 1, self._rows + len(rows)
        self._idle = self._idle + 1 if rows in ([], self._last) else 0
        self._last = rows
        if self._idle > _MOST_IDLE_PAGES or self._pages > MOST_PAGES or self._rows > MOST_ROWS:
            raise SourceError(
                f"{shown(self._url)} still offers a next page after {self._pages:,} pages and "
                f"{self._rows:,} rows. Ask for less, or report it to the service."
            )


def pages(
    client: Session, request: Request, key: str, following: Callable[[Request, Any], Request | None]
) -> Iterator[list[dict[str, Any]]]:
    """The list under `key` of each page. Only a missing link is the end: a short page is not."""
    seen: set[str] = set()
    paging = Paging(request.url)
    while True:
        body = client.call(request, holding(key))
        yield body[key]
        if (onward := following(request, body)) is None or trial.has_enough_pages():
            return
        if onward.url in seen:
            raise SourceError(f"{shown(request.url)} links its pages in a circle. Run again later.")
        seen.add(onward.url)
        paging.go_past(body[key])
        request = onward


def instant(text: object) -> datetime | None:
    """Parse a time in a service's metadata, as UTC unless it has a zone. None if it is no time."""
    try:
        return parse_utc(str(text))
    except (ValueError, OverflowError):
        return None


def quoted(text: object) -> str:
    """A string as OData and SQL both write it."""
    return "'" + str(text).replace("'", "''") + "'"


def position(geometry: Any) -> tuple[float | None, float | None]:
    """The longitude and latitude of a GeoJSON point, or of a feature that is one."""
    match geometry:
        case {"type": "Point", "coordinates": [longitude, latitude, *_]}:
            return longitude, latitude
        case {"geometry": inner}:
            return position(inner)
    return None, None
