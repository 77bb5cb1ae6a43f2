"""A threaded HTTP server with a request log, latency, throttling and scripted failures."""

import hashlib
import json
import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from tests.support.servers import LoopbackServer

_CHUNK = 1 << 18


@dataclass
class Call:
    """A request, as the log keeps it."""

    method: str
    target: str
    headers: dict  # By lower-case name.
    body: bytes
    status: int | None = None

    @property
    def path(self):
        return unquote(urlsplit(self.target).path)

    @property
    def lists(self):
        """Every value of each parameter, from the query or a form."""
        is_form = "urlencoded" in self.headers.get("content-type", "")
        text = self.body.decode() if is_form else urlsplit(self.target).query
        return parse_qs(text, keep_blank_values=True)

    @property
    def params(self):
        return {name: values[-1] for name, values in self.lists.items()}

    @property
    def authorization(self):
        return self.headers.get("authorization")


@dataclass
class Reply:
    status: int = 200
    body: bytes | str | dict | list | Path = b""
    headers: dict = field(default_factory=dict)
    span: range | None = None
    """The part of the body to send."""
    cut_after: int | None = None
    """Hang up after so many bytes of the body."""
    is_download: bool = False
    pause: float = 0
    """Seconds before each byte of the body."""
    has_length: bool = True
    """Without one, the body ends where the connection does."""


def redirect(location, status=302, **headers):
    return Reply(status, headers={"Location": location, **headers})


def md5(content):
    """Of bytes, or of a file."""
    if isinstance(content, Path):
        with content.open("rb") as file:
            return hashlib.file_digest(file, "md5").hexdigest()
    return hashlib.md5(content).hexdigest()


def size_of(content):
    return content.stat().st_size if isinstance(content, Path) else len(content)


def file_reply(call, content, *, ranges=True):
    """Bytes or a file, with an ETag, and with ranges."""
    size = size_of(content)
    etag = f'"{content.stat().st_mtime_ns if isinstance(content, Path) else md5(content)}"'
    reply = Reply(200, content, {"ETag": etag}, is_download=True)
    asked = re.fullmatch(r"bytes=(\d+)-(\d*)", call.headers.get("range", ""))
    if ranges and asked and call.headers.get("if-range", etag) == etag:
        span = range(int(asked[1]), min(int(asked[2] or size) + 1, size))
        if not span:
            return Reply(416, headers={"Content-Range": f"bytes */{size}"})
        reply.headers["Content-Range"] = f"bytes {span.start}-{span[-1]}/{size}"
        return replace(reply, status=206, span=span)
    return reply


# A fault is a Reply to send instead, or a function from the proper reply to another.
def cut(after):
    return lambda reply: replace(reply, cut_after=after)


def changed(**fields):
    return lambda reply: replace(reply, **fields)


def hang_up(reply):
    """Close the connection with no reply."""


def corrupt(reply):
    body = bytearray(reply.body.read_bytes() if isinstance(reply.body, Path) else reply.body)
    body[len(body) // 2] ^= 0xFF
    return replace(reply, body=bytes(body))


def with_headers(**headers):
    """Underscores stand for hyphens, and None removes a header."""
    changes = {name.replace("_", "-"): value for name, value in headers.items()}
    return lambda reply: replace(
        reply, headers={k: v for k, v in (reply.headers | changes).items() if v is not None}
    )


LOGIN_PAGE = Reply(
    200, "<!DOCTYPE html>\n<html><form>Log in</form></html>", {"Content-Type": "text/html"}
)


@dataclass
class _Fault:
    pattern: str
    action: Reply | Callable
    times: float
    after: int


class StandIn:
    """Listens from the moment it is made. A service overrides `answer`."""

    def __init__(self, latency=0.0, bytes_per_s=None):
        self.latency = latency
        self.bytes_per_s = bytes_per_s
        """Of downloads, over all connections together."""
        self.log = []
        self.at_once = self.most_at_once = 0
        self._faults, self._parts = [], []
        self._lock = threading.Lock()
        self._line_free_at = 0.0
        self._server = LoopbackServer(_Handler)
        self._server.standin = self
        self.url = self._server.url

    def answer(self, call):
        raise NotImplementedError

    def part(self, answer):
        """Another host of the same service, which closes with it."""
        part = StandIn(self.latency, self.bytes_per_s)
        part.answer = answer
        self._parts.append(part)
        return part

    def fail(self, pattern, action, times=1, after=0):
        """Spoil the requests whose "METHOD target" has the regex, letting `after` pass first."""
        self._faults.append(_Fault(pattern, action, times, after))

    def calls(self, pattern=""):
        return [call for call in self.log if re.search(pattern, f"{call.method} {call.target}")]

    def close(self):
        for part in self._parts:
            part.close()
        self._server.server_close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _reply_to(self, call):
        action = None
        with self._lock:
            self.log.append(call)
            for fault in self._faults:
                if fault.times and re.search(fault.pattern, f"{call.method} {call.target}"):
                    if fault.after:
                        fault.after -= 1
                    elif action is None:
                        fault.times, action = fault.times - 1, fault.action
        time.sleep(self.latency)
        if isinstance(action, Reply):
            return action
        return action(self.answer(call)) if action else self.answer(call)

    def _count(self, change):
        with self._lock:
            self.at_once += change
            self.most_at_once = max(self.most_at_once, self.at_once)

    def _throttle(self, length):
        with self._lock:
            # A little credit, so that late wake-ups do not add up.
            start = max(self._line_free_at, time.monotonic() - 0.02)
            self._line_free_at = due = start + length / self.bytes_per_s
        time.sleep(max(due - time.monotonic(), 0))


class Website(StandIn):
    """Serves `files`: bytes or a Path for each URL path."""

    def __init__(self, files=(), **options):
        super().__init__(**options)
        self.files, self.ranges, self.wants = dict(files), True, None

    def answer(self, call):
        if self.wants and call.authorization != self.wants:
            return Reply(401)
        if call.path not in self.files:
            return Reply(404)
        return file_reply(call, self.files[call.path], ranges=self.ranges)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        standin = self.server.standin
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        call = Call(self.command, self.path, {k.lower(): v for k, v in self.headers.items()}, body)
        standin._count(+1)
        try:
            reply = standin._reply_to(call)
        finally:
            # Before the reply goes: once it has, the client may rightly send its next request.
            standin._count(-1)
        if reply is None or reply.cut_after is not None or not reply.has_length:
            self.close_connection = True
        if reply is not None:
            call.status = reply.status
            self._send(reply, standin)

    do_HEAD = do_POST = do_PUT = do_DELETE = do_PATCH = do_GET

    def _send(self, reply, standin):
        body, headers = reply.body, reply.headers
        if isinstance(body, dict | list):
            body, headers = json.dumps(body), {"Content-Type": "application/json"} | headers
        body = body.encode() if isinstance(body, str) else body
        span = reply.span or range(size_of(body))
        self.send_response(reply.status)
        ending = {"Content-Length": len(span)} if reply.has_length else {"Connection": "close"}
        for name, value in (ending | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        span = span[: 0 if self.command == "HEAD" else reply.cut_after]
        is_throttled = reply.is_download and standin.bytes_per_s
        step = 1 if reply.pause else _CHUNK if is_throttled else len(span) or 1
        for piece in (span[start : start + step] for start in range(0, len(span), step)):
            if reply.pause:
                time.sleep(reply.pause)
            if is_throttled:
                standin._throttle(len(piece))
            if isinstance(body, Path):
                with body.open("rb") as file:
                    self.connection.sendfile(file, piece.start, len(piece))
            else:
                self.wfile.write(memoryview(body)[piece.start : piece.stop])

    def log_message(self, *_):
        pass
