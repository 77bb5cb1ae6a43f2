"""Sends a message through Apprise, whose URLs are secrets."""

from __future__ import annotations

import logging

import apprise

_TALKATIVE = ("apprise", "urllib3.connectionpool", "urllib3.connection")
"""The loggers that would show a URL's path, or a service's reply."""


def deliver(url: str, title: str, body: str, kind: str) -> str | None:
    """Send plain text to one address. Return what went wrong, in words that hold none of it."""
    loggers = {each: each.disabled for each in map(logging.getLogger, _TALKATIVE)}
    for logger in loggers:
        logger.disabled = True
    try:
        sender = apprise.Apprise()
        if not sender.add(url):
            return "is not a URL that Apprise knows. Correct it, and run: strandline notify --test"
        if not sender.notify(body, title, apprise.NotifyType(kind), apprise.NotifyFormat.TEXT):
            return "did not take the message. Check it with: strandline notify --test"
        return None
    finally:
        for logger, was_disabled in loggers.items():
            logger.disabled = was_disabled
