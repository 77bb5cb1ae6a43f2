"""Sends a message through Apprise, whose URLs are secrets."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import apprise

_UNKNOWN = "is not a URL that Apprise knows. Correct it, and run: strandline notify --test"
_TALKATIVE = ("apprise", "urllib3.connectionpool", "urllib3.connection")
"""The loggers that would show a URL's path, or a service's reply."""


def deliver(url: str, title: str, body: str, kind: str) -> str | None:
    """Send plain text to one address. Return what went wrong, in words that hold none of it."""
    with _silenced():
        sender = apprise.Apprise()
        if not sender.add(url):
            return _UNKNOWN
        if not sender.notify(body, title, apprise.NotifyType(kind), apprise.NotifyFormat.TEXT):
            return "did not take the message. Check it with: strandline notify --test"
        return None


def fault_in(url: str) -> str | None:
    """What is wrong with an address, as far as can be told without sending to it."""
    with _silenced():
        return None if apprise.Apprise().add(url) else _UNKNOWN


@contextmanager
def _silenced() -> Iterator[None]:
    loggers = {each: each.disabled for each in map(logging.getLogger, _TALKATIVE)}
    for logger in loggers:
        logger.disabled = True
    try:
        yield
    finally:
        for logger, was_disabled in loggers.items():
            logger.disabled = was_disabled
