"""Downloads that resume, and that get their name only when they have been checked."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import httpx

from strandline.errors import SourceError, UnavailableError
from strandline.net.addresses import host, shown
from strandline.net.ranges import REFUSES_RANGES, RangeReader, Version, content_range
from strandline.net.retry import (
    DamagedDownloadError,
    LoginError,
    StatusError,
    TransientError,
    retrying,
)
from strandline.net.session import Request, Session, is_web_page
from strandline.net.sparse import HEADER_BYTES, SMALL_BYTES, SparseFile

_BATCH = 1 << 20
_ERROR_TEXT = re.compile(
    rb'\s*(?:<\?xml[^>]*>\s*)?(?:<\w*(?:error|exception)|\{\s*"(?:error|message))', re.I
)


def download(
    session: Session,
    url: str,
    target: Path,
    *,
    size: int | None = None,
    checksum: tuple[str, str] | None = None,
    ranges: Sequence[range] = (),
    is_intact: Callable[[Path], bool] | None = None,
) -> Path:
    """Save a file, or these byte ranges of it joined, as `target`.

    `is_intact` can vouch for a file that is not of the listed size or checksum.
    """
    with _staged(url, target) as (partial, file):
        transfer = _Transfer(session, url, file, checksum, None if is_intact else size)

        def attempt() -> None:
            transfer.receive(ranges)
            file.flush()
            if (fault := transfer.fault(size)) and not (is_intact and is_intact(partial)):
                raise transfer.damaged(fault)

        retrying(attempt, file.tell)
    if not (transfer.has_length or size or checksum or ranges or is_intact):
        _unchecked_marker(target).touch()
    return target


def download_start(
    session: Session,
    url: str,
    target: Path,
    *,
    size: int | None = None,
    checksum: tuple[str, str] | None = None,
) -> SparseFile | Path:
    """Save the start of a file as `target`, and return a sparse file that fetches the rest.

    The file comes whole if it is small, if the server gives no ranges, or if nothing in its
    replies would tell two versions of the file apart.
    """
    with _staged(url, target) as (_, file):
        transfer = _Transfer(session, url, file, checksum, size)

        def attempt() -> httpx.Response | None:
            if reply := transfer.receive_start():
                return reply
            if fault := transfer.fault(size):
                raise transfer.damaged(fault)
            return None

        first = retrying(attempt, file.tell)
    if first:
        reader = RangeReader(session, url, first)
        return SparseFile(target, Version.of(first).size or 0, reader.read, session.connections)
    if not (transfer.has_length or size or checksum):
        _unchecked_marker(target).touch()
    return target


@contextmanager
def _staged(url: str, target: Path) -> Iterator[tuple[Path, BinaryIO]]:
    """Yield a file to download into, with its path. It becomes `target` if all goes well."""
    partial = target.with_name(f"{target.name}.part")
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with partial.open("wb") as file:
            yield partial, file
        partial.replace(target)
    except StatusError as error:
        if error.status in (404, 410):
            message = f"{shown(url)} is listed, but the server no longer has it ({error.status})."
            raise UnavailableError(message) from None
        raise
    finally:
        partial.unlink(missing_ok=True)


def may_be_cut_short(file: Path) -> bool:
    """Whether a download had no stated length or checksum by which to know that it is whole."""
    return _unchecked_marker(file).exists()


def _unchecked_marker(file: Path) -> Path:
    """The marker file that says a download could not be checked."""
    return file.with_name(f".{file.name}.unchecked")


class _Transfer:
    """One download's bytes so far and their digest, kept across broken connections."""

    def __init__(
        self,
        session: Session,
        url: str,
        file: BinaryIO,
        checksum: tuple[str, str] | None,
        size: int | None,
    ) -> None:
        self._session, self._url, self._file = session, url, file
        self._checksum, self._size = checksum, size
        self.has_length = self._is_wanted_whole = False
        self._start_over()

    def receive(self, ranges: Sequence[range]) -> None:
        """Fetch what is still missing of these byte ranges, or of the whole file."""
        if not ranges:
            self._receive_rest()
        done = 0
        for piece in ranges:
            if rest := piece[self._file.tell() - done :]:
                self._receive_piece(rest)
            done += len(piece)

    def receive_start(self) -> httpx.Response | None:
        """Fetch the first bytes and return their reply, if ranges will do. Else fetch them all."""
        if not self._is_wanted_whole:
            self._start_over()
            try:
                reply = self._receive_from(0, HEADER_BYTES)
            except (StatusError, DamagedDownloadError) as error:
                if isinstance(error, StatusError) and error.status not in REFUSES_RANGES:
                    raise
            else:
                version = Version.of(reply)
                if reply.status_code == 200 or self._file.tell() == version.size:
                    return None
                if version.validator and (version.size or 0) > SMALL_BYTES:
                    return reply
            self._is_wanted_whole = True
        self._receive_rest()
        return None

    def fault(self, size: int | None) -> str | None:
        """What is wrong with the finished file, or None."""
        length = self._file.tell()
        if size is not None and length != size:
            return f"it has {length:,} bytes and should have {size:,}"
        if self._checksum and self._hash and self._hash.hexdigest() != self._checksum[1].lower():
            return f"it fails its {self._checksum[0].upper()} checksum"
        return None if length else "it is empty"

    def damaged(self, fault: str) -> DamagedDownloadError:
        """Discard the bytes so far, and return the error to raise."""
        self._start_over()
        return DamagedDownloadError(f"{shown(self._url)} arrived damaged: {fault}.")

    def _start_over(self) -> None:
        # Not if it is empty: ext4 forces a file that was truncated out to disk when it is closed.
        if self._file.tell():
            self._file.seek(0)
            self._file.truncate()
        self._hash = self._checksum and hashlib.new(self._checksum[0], usedforsecurity=False)
        self._validator: str | None = None
        self._can_resume = False

    def _request(self, span: str | None) -> Request:
        headers = {"Accept-Encoding": "identity"}
        if span:
            headers["Range"] = f"bytes={span}"
            if self._validator:
                headers["If-Range"] = self._validator
        return Request(self._url, headers=headers, accept=(416,))

    def _receive_rest(self) -> None:
        self._receive_from(self._file.tell() if self._can_resume else 0)

    def _receive_from(self, offset: int, stop: int | None = None) -> httpx.Response:
        """Fetch the bytes from `offset` on. A server that knows no ranges sends them all."""
        span = f"{offset}-{stop - 1 if stop else ''}" if offset or stop else None
        with self._session.open(self._request(span)) as reply:
            if reply.status_code == 200:
                self._start_over()
                offset, stop, self._is_wanted_whole = 0, None, True
            total = self._check_position(reply, offset)
            self.has_length = total is not None
            # With nothing to tell two versions of a file apart, their halves could be joined.
            is_plain = "Content-Encoding" not in reply.headers
            self._can_resume = is_plain and bool(self._validator or self._checksum)
            for batch in _batches(reply.iter_bytes()):
                self._write(batch, reply)
                length = total or self._file.tell()
                if self._size is not None and (
                    length != self._size if total else length > self._size
                ):
                    raise self.damaged(f"it has {length:,} bytes and should have {self._size:,}")
        if self._file.tell() < (total or 0) and not stop:
            raise TransientError(f"{shown(self._url)}: the server sent only part of it.")
        return reply

    def _receive_piece(self, piece: range) -> None:
        with self._session.open(self._request(f"{piece.start}-{piece[-1]}")) as reply:
            # A server that knows no ranges sends it all.
            position = piece.start if reply.status_code == 206 else 0
            self._check_position(reply, position)
            for batch in _batches(reply.iter_bytes()):
                if not position:
                    self._refuse_web_page(batch, reply)
                self._write(batch[max(piece.start - position, 0) : piece.stop - position], reply)
                position += len(batch)
                if position >= piece.stop and reply.status_code != 206:
                    break
        if position < piece.stop:
            raise self.damaged(f"it ends before byte {piece.stop:,}")

    def _check_position(self, reply: httpx.Response, offset: int) -> int | None:
        """Check that a reply goes on from `offset` in the same file; return the file's length."""
        if reply.status_code not in (200, 206, 416):
            message = f"{shown(self._url)}: the server answered {reply.status_code}, with no file."
            raise SourceError(f"{message} It may be restoring it from tape. Run again later.")
        (validator, _, size), span = Version.of(reply), content_range(reply)
        if reply.status_code != 200 and (not span or span[0] != offset):
            raise self.damaged("the server did not send the bytes that were asked for")
        if self._validator and validator and validator != self._validator:
            self._start_over()
            raise TransientError(f"{shown(self._url)} changed while it was being fetched.")
        self._validator = self._validator or validator
        return size

    def _write(self, batch: bytes, reply: httpx.Response) -> None:
        if not self._file.tell():
            self._refuse_web_page(batch, reply)
        self._file.write(batch)
        if self._hash:
            self._hash.update(batch)

    def _refuse_web_page(self, head: bytes, reply: httpx.Response) -> None:
        if _ERROR_TEXT.match(head):
            raise self.damaged("the server sent an error message in its place")
        if is_web_page(head) and not shown(self._url).lower().endswith((".html", ".htm")):
            raise LoginError(
                f"{shown(self._url)}: {host(reply.url)} sent a web page in place of the file. "
                "It is probably a login page: check the credentials."
            )


def _batches(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Join a socket's chunks into large ones, since each write and hash hands over the GIL."""
    held: list[bytes] = []
    length = 0
    try:
        for chunk in chunks:
            held.append(chunk)
            length += len(chunk)
            if length >= _BATCH:
                yield b"".join(held)
                held, length = [], 0
    except httpx.TransportError:
        if held:
            yield b"".join(held)
        raise
    if held:
        yield b"".join(held)
