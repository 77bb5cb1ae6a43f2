"""Byte ranges of one version of a file on a web server."""

from __future__ import annotations

import re
from typing import NamedTuple, Self

import httpx

from strandline.errors import SourceError
from strandline.net.addresses import shown
from strandline.net.retry import StatusError, TransientError, retrying
from strandline.net.session import Request, Session
from strandline.net.sparse import BrokenRangesError

REFUSES_RANGES = (400, 405, 406, 501)
"""What servers that know no ranges answer, if they do not just send the whole file."""


class Version(NamedTuple):
    """What a reply says of the file that it is from."""

    validator: str | None
    """A strong ETag, or else the time of the last change: what `If-Range` takes."""
    etag: str | None
    size: int | None

    @classmethod
    def of(cls, reply: httpx.Response) -> Self:
        etag = reply.headers.get("ETag")
        is_strong = etag and not etag.startswith("W/")
        span = content_range(reply)
        length = span[1] if span else reply.headers.get("Content-Length", "")
        size = int(length) if length.isdigit() and "Content-Encoding" not in reply.headers else None
        return cls(etag if is_strong else reply.headers.get("Last-Modified"), etag, size)


def content_range(reply: httpx.Response) -> tuple[int, str] | None:
    """Where a partial reply starts, and the file's length as the server spells it."""
    span = re.fullmatch(r"bytes (\d+)-\d+/(\d+|\*)", reply.headers.get("Content-Range", ""))
    return (int(span[1]), span[2]) if span else None


class RangeReader:
    """Reads ranges of the version that a first reply was from. Threads may share it."""

    def __init__(self, session: Session, url: str, first: httpx.Response) -> None:
        self._session, self._url, self._version = session, url, Version.of(first)
        self._shortcut: str | None = None
        self._remember(first)

    def read(self, span: range) -> bytearray:
        content = bytearray()
        while len(content) < len(span):  # A server may cap the length of a range.
            retrying(lambda: self._attempt(span, content), content.__len__)
        return content

    def _remember(self, reply: httpx.Response) -> None:
        """Keep where redirects led, since an archive's chain takes longer than a tile."""
        if str(reply.url) in (self._url, self._shortcut):
            return
        asked = httpx.URL(self._url)
        has_moved = reply.url.copy_with(query=None) != asked.copy_with(query=None)
        if has_moved and reply.url.scheme in ("https", asked.scheme):
            self._shortcut = str(reply.url)

    def _attempt(self, span: range, content: bytearray) -> None:
        if shortcut := self._shortcut:
            try:
                return self._receive(shortcut, span, content)
            except SourceError as error:
                # A signature can expire within seconds, and the first URL gives a new one.
                self._shortcut = None
                if isinstance(error, TransientError):
                    raise
        try:
            return self._receive(self._url, span, content)
        except StatusError as error:
            if error.status in (404, 410, *REFUSES_RANGES):
                raise self._broken() from None
            raise

    def _receive(self, url: str, span: range, content: bytearray) -> None:
        """Add to `content` what it lacks of the range."""
        if not (rest := span[len(content) :]):
            return
        headers = {
            "Accept-Encoding": "identity",
            "Range": f"bytes={rest.start}-{rest[-1]}",
            "If-Range": self._version.validator or "",
        }
        with self._session.open(Request(url, headers=headers, accept=(412, 416))) as reply:
            # Not every server heeds If-Range, so the reply's own version counts.
            sent = content_range(reply) if reply.status_code == 206 else None
            if not sent or sent[0] != rest.start or Version.of(reply) != self._version:
                raise self._broken()
            self._remember(reply)
            for chunk in reply.iter_bytes():
                content += chunk
                if len(content) > len(span):
                    content.clear()
                    raise self._broken()
        if rest == span[len(content) :]:
            raise TransientError(f"{shown(self._url)}: the server sent none of a range.")

    def _broken(self) -> BrokenRangesError:
        return BrokenRangesError(
            f"{shown(self._url)} changed while it was being read, or its server stopped giving "
            "ranges. Run again."
        )
