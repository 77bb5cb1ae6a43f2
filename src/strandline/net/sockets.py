"""Sockets for httpx whose waits end on Ctrl-C, and when a reply only trickles."""

from __future__ import annotations

import math
from functools import partial
from time import monotonic
from typing import Any

import httpcore
import httpx

from strandline.net import pace
from strandline.tasks import interrupts

_HTTPCORE_READ, _LONGEST_READ = 64 << 10, 1 << 20
"""httpcore asks for the first at a time and takes any more. Each read costs a trip through it."""


def install(client: httpx.Client) -> None:
    """Make a client use these sockets.

    httpx has no setting for that, and only its own transports follow proxy variables.
    """
    transports: list[Any] = [client._transport, *client._mounts.values()]
    for transport in filter(None, transports):
        transport._pool._network_backend = _Backend()


class _Backend(httpcore.SyncBackend):
    def connect_tcp(self, *arguments: Any, **options: Any) -> httpcore.NetworkStream:
        return _Stream(
            interrupts.interruptible(partial(super().connect_tcp, *arguments, **options))
        )


class _Stream(httpcore.NetworkStream):
    def __init__(self, inner: httpcore.NetworkStream) -> None:
        self._inner = inner

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        rate, began = pace.current(), monotonic()
        rate.check()
        if max_bytes >= _HTTPCORE_READ:
            max_bytes = _LONGEST_READ
        while True:
            interrupts.check()
            left = (timeout or math.inf) - (monotonic() - began)
            try:
                data = self._inner.read(max_bytes, min(max(left, 0.001), interrupts.TICK_S))
            except httpcore.ReadTimeout:
                if left <= interrupts.TICK_S:
                    raise
            else:
                rate.count(len(data), monotonic() - began)
                return data

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        pace.current().is_flowing = False
        self._inner.write(buffer, timeout)

    def start_tls(self, *arguments: Any, **options: Any) -> httpcore.NetworkStream:
        return _Stream(
            interrupts.interruptible(partial(self._inner.start_tls, *arguments, **options))
        )

    def close(self) -> None:
        self._inner.close()

    def get_extra_info(self, info: str) -> Any:
        return self._inner.get_extra_info(info)
