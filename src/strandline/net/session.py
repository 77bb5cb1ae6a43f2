"""HTTP requests. Redirects are followed here, so that no login reaches the wrong server."""

from __future__ import annotations

import base64
import codecs
import logging
import re
import ssl
import threading
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote, unquote_plus

import httpx
from pydantic_core import from_json

from strandline._version import VERSION
from strandline.errors import SourceError
from strandline.errors.masking import masked
from strandline.net import pace, recorder
from strandline.net.addresses import host, is_signed, origin, shown
from strandline.net.auth import Authenticator
from strandline.net.limits import connection_slot
from strandline.net.retry import (
    LoginError,
    StatusError,
    ThrottledError,
    TransientError,
    UnreachableError,
    retry_after,
    retrying,
)

T = TypeVar("T")

CONNECT_TIMEOUT_S = 10.0
READ_TIMEOUT_S = 60.0
MAX_REPLY_BYTES = 256 << 20
_MOST_HOPS = 20
_MOST_LOGINS = 3
_TRANSIENT_STATUSES = {408, 425, 500, 502, 503, 504, 520, 521, 522, 523, 524}
_PUBLIC_HEADERS = {"accept", "accept-encoding", "user-agent", "content-type", "range", "if-range"}
_SECRET_PARAMETER = re.compile(r"(?i)(?:sig|signature|token|key|credential)=([^&]{8,})")

# httpx logs each URL, and httpcore each reply's headers: signatures and cookies among them.
_is_ours = ContextVar("is_ours", default=False)
for _name in ("httpx", "httpcore.connection", "httpcore.http11", "httpcore.proxy"):
    logging.getLogger(_name).addFilter(lambda _: not _is_ours.get())


class OversizedError(SourceError):
    """A reply is too large to hold in memory."""


@dataclass(frozen=True, repr=False)
class Request:
    """An HTTP request that can be sent again. It has no `repr`, which could show a secret."""

    url: str
    method: str = "GET"
    params: Mapping[str, Any] | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    """Headers that might hold a key are dropped when a redirect leaves the server."""
    json: Any = None
    form: Mapping[str, Any] | None = None
    body: bytes | Path | None = None
    """In place of `json` or `form`. A file is streamed."""
    accept: Collection[int] = ()
    """Error statuses that the caller reads for itself."""


class Session:
    """Connections, cookies and credentials for one service. Threads may share it."""

    def __init__(
        self,
        authenticator: Authenticator | None = None,
        *,
        connections: int = 8,
        read_timeout_s: float | None = None,
    ) -> None:
        from strandline.net import sockets

        self._authenticator, self.connections = authenticator, connections
        self._client = httpx.Client(
            verify=_tls(),
            timeout=httpx.Timeout(read_timeout_s or READ_TIMEOUT_S, connect=CONNECT_TIMEOUT_S),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=32),
        )
        sockets.install(self._client)

    def call(self, request: Request, read: Callable[[httpx.Response], T]) -> T:
        """Send a request and return `read(reply)`. A TransientError from either is retried."""

        def attempt() -> T:
            with self.open(request) as reply:
                return read(reply)

        return retrying(attempt)

    def json(self, request: Request) -> Any:
        return self.call(request, read_json)

    @contextmanager
    def open(self, request: Request) -> Iterator[httpx.Response]:
        """Send a request once, following redirects and logging in, and yield the reply unread.

        httpx's errors become Strandline's, also while the reply is being read.
        """
        subject = shown(request.url)
        with _explained(subject, request.url):
            first = hop = _first_hop(request)
        logins = 0
        for _ in range(_MOST_HOPS):
            with _explained(subject, hop.url), pace.metered(), self._exchange(hop, first) as reply:
                if reply.is_success:
                    yield reply
                    return
                read_whole(reply)
                redirect = _redirect(reply, subject)
            # The connection is free again, so a login may go to the same server.
            if self._authenticator and self._authenticator.should_retry(reply, redirect):
                hop, logins = first, logins + 1
                if logins > _MOST_LOGINS:
                    raise LoginError(self._authenticator.explain(_refusal(subject, reply)))
            elif redirect:
                hop = _next_hop(hop, reply.status_code, redirect, subject)
            elif reply.status_code in request.accept:
                yield reply
                return
            else:
                raise _failure(subject, reply, was_redirected=hop is not first)
        raise SourceError(f"{subject} redirects without end. Check the address and the login.")

    @contextmanager
    def _exchange(self, hop: httpx.Request, first: httpx.Request) -> Iterator[httpx.Response]:
        """Send one hop of a request, with the login and cookies that belong to its server."""
        url = self._authenticator.signed(hop.url) if self._authenticator else hop.url
        sent = httpx.Request(hop.method, url, headers=hop.headers, stream=hop.stream)
        if self._authenticator and (value := self._authenticator.authorization(hop.url)):
            sent.headers["Authorization"] = value
        # A cookie can be a login, so none follows a redirect from https down to http.
        if hop.url.scheme in ("https", first.url.scheme):
            self._client.cookies.set_cookie_header(sent)
        with connection_slot(origin(hop.url), self.connections):
            quiet = _is_ours.set(True)
            try:
                reply = recorder.send(self._client, sent)
            finally:
                _is_ours.reset(quiet)
            with closing(reply):
                yield reply


_sessions: dict[Hashable, Session] = {}
_sessions_lock = threading.RLock()


def shared(key: Hashable, make: Callable[[], Session] = Session) -> Session:
    """The process's one session for a key, so that connections and logins are reused."""
    with _sessions_lock:
        if key not in _sessions:
            _sessions[key] = make()
        return _sessions[key]


def read_whole(reply: httpx.Response) -> bytes:
    """Read a reply's body, as `reply.read()` does, within a limit on its unpacked size."""
    chunks, size = [], 0
    for chunk in reply.iter_bytes():
        if (size := size + len(chunk)) > MAX_REPLY_BYTES:
            raise OversizedError(
                f"{shown(reply.url)} sent a reply past the limit of {MAX_REPLY_BYTES >> 20} MiB. "
                "Check the address, or lower 'page_size'."
            )
        chunks.append(chunk)
    reply._content = b"".join(chunks)  # Where `read` keeps it, for `content` and `text`.
    return reply.content


def read_json(reply: httpx.Response) -> Any:
    content = read_whole(reply)
    try:
        return from_json(content.removeprefix(codecs.BOM_UTF8))  # As ASP.NET may send.
    except ValueError:
        found = "a web page" if is_web_page(content) else "cut-off or invalid JSON"
        raise TransientError(f"{host(reply.url)} sent {found} in place of an answer.") from None


def is_web_page(head: bytes) -> bool:
    start = rb"(?is)(?:\xef\xbb\xbf)?\s*(?:<[?!][^>]*>\s*)*?<(?:!doctype html|html|head|body)\b"
    return re.match(start, head[:1024]) is not None


def server_message(reply: httpx.Response) -> str:
    """The error message in a reply's body, with any secret that it repeats masked."""
    try:
        said = from_json(reply.content)
    except ValueError:
        code = re.search(r"<Code>(\w+)</Code>", reply.text)
        said = code[1] if code else "" if reply.text.lstrip().startswith("<") else reply.text
    keys = ("errors", "error_description", "detail", "description", "message", "error", "code")
    while isinstance(said, dict):
        said = next((said[key] for key in keys if said.get(key)), "")
    text = "; ".join(map(str, said)) if isinstance(said, list) else str(said)
    for secret in sorted(filter(None, _private(reply.request)), key=len, reverse=True):
        text = text.replace(secret, "...")
    text = re.sub(r"\?\S*=\S+", "", masked(text, is_quoted=True))
    return " ".join("".join(c if c.isprintable() else " " for c in text[:300]).split()).rstrip(".")


def _private(request: httpx.Request) -> Iterator[str]:
    """The possible secrets in a request, both as sent and as a server would decode them."""
    yield (query := request.url.query.decode())
    for sent in _SECRET_PARAMETER.findall(query):
        yield from (sent, unquote(sent), unquote_plus(sent))
    for name, value in request.headers.items():
        if name.endswith(("authorization", "key", "cookie", "token")):
            yield (sent := value.rpartition(" ")[2])
            if value.startswith("Basic "):
                yield base64.b64decode(sent).decode(errors="replace").partition(":")[2]
    if "urlencoded" in request.headers.get("Content-Type", ""):
        for sent in re.findall(r"(?:password|token)=([^&]*)", request.read().decode()):
            yield from (sent, unquote_plus(sent))


@cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def _first_hop(request: Request) -> httpx.Request:
    url = httpx.URL(request.url).copy_with(fragment=None)
    if request.params:
        url = url.copy_merge_params(request.params)
        recorder.note_parameters(request.params)
    headers = {"User-Agent": f"strandline/{VERSION}", "Accept-Encoding": "gzip"}
    headers |= {"Accept": "*/*", **request.headers}
    content: bytes | _Upload | None
    if isinstance(request.body, Path):
        content = _Upload(request.body)
        headers["Content-Length"] = str(request.body.stat().st_size)
    else:
        content = request.body
    return httpx.Request(
        request.method, url, headers=headers, content=content, json=request.json, data=request.form
    )


@dataclass(frozen=True)
class _Upload:
    """A file's bytes, from the start each time that it is sent."""

    path: Path

    def __iter__(self) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            while chunk := file.read(1 << 20):
                yield chunk


def _redirect(reply: httpx.Response, subject: str) -> httpx.URL | None:
    if not reply.has_redirect_location:
        return None
    target = reply.url.join(reply.headers["Location"])
    if target.scheme not in ("http", "https"):
        raise SourceError(f"{subject} redirects to a {target.scheme}: URL, which cannot be read.")
    return target


def _next_hop(hop: httpx.Request, status: int, url: httpx.URL, subject: str) -> httpx.Request:
    """The request that follows a redirect. Private headers and bodies stay on their server."""
    stays = origin(url) == origin(hop.url)
    stays = stays or (url.host == hop.url.host and url.scheme == "https" and url.port is None)
    headers = {
        name: value
        for name, value in hop.headers.items()
        if name in _PUBLIC_HEADERS or (stays and name not in ("host", "content-length"))
    }
    if status == 303 or hop.method in ("GET", "HEAD"):
        return httpx.Request("HEAD" if hop.method == "HEAD" else "GET", url, headers=headers)
    if not stays:
        # The body may hold a password.
        raise SourceError(f"{subject} has moved to {shown(url)}. If you trust it, declare that.")
    return httpx.Request(hop.method, url, headers=headers, content=hop.read())


def _refusal(subject: str, reply: httpx.Response) -> str:
    server = "the server" if host(reply.url) == host(subject) else host(reply.url)
    said = f" ({said})" if (said := server_message(reply)) else ""
    phrase = httpx.codes.get_reason_phrase(reply.status_code)
    return f"{subject}: {server} answered {f'{reply.status_code} {phrase}'.strip()}{said}."


def _failure(subject: str, reply: httpx.Response, *, was_redirected: bool) -> SourceError:
    """The error for an HTTP error status: transient if another try may succeed."""
    status, message = reply.status_code, _refusal(subject, reply)
    wait_s = retry_after(reply.headers.get("Retry-After", ""))
    if status == 429:
        return ThrottledError(message, wait_s)
    # A signature can expire within seconds, and the first URL gives a new one.
    if status in _TRANSIENT_STATUSES or (
        status in (400, 403) and was_redirected and is_signed(reply.url)
    ):
        return TransientError(message, wait_s)
    advice = "Check the login and its rights" if status in (401, 403) else "Check the source's keys"
    return StatusError(f"{message} {advice}.", status, reply.headers)


@contextmanager
def _explained(subject: str, url: object) -> Iterator[None]:
    """Turn httpx's errors into ours. Its own messages can quote a header or a URL."""
    try:
        yield
    except (httpx.InvalidURL, httpx.UnsupportedProtocol, httpx.LocalProtocolError):
        raise SourceError(f"{subject}: the address or a header is not valid HTTP.") from None
    except (httpx.ConnectError, httpx.ProxyError) as error:
        message = f"{subject}: cannot connect to {host(url)} ({error})."
        if "CERTIFICATE_VERIFY_FAILED" in message:
            raise SourceError(f"{message} To trust a private CA, set SSL_CERT_FILE.") from None
        raise UnreachableError(message, origin(url)) from None
    except pace.TrickleError:
        raise SourceError(
            f"{subject}: {host(url)} sent less than {pace.LEAST_BYTES_PER_S:,} bytes a second "
            f"for {pace.WINDOW_S:.0f} s. Run again later."
        ) from None
    except httpx.TimeoutException:
        raise UnreachableError(
            f"{subject}: {host(url)} did not answer in time.", origin(url)
        ) from None
    except (httpx.TransportError, httpx.DecodingError):
        raise TransientError(f"{subject}: the connection to {host(url)} broke off.") from None
