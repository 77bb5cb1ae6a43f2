"""Finds the request for a reply's next page, and checks that no page was left out."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any
from urllib.parse import urljoin, urlsplit

import httpx

from strandline.net.addresses import origin
from strandline.net.session import Request
from strandline.series.sources.json_api.paths import JsonPath, MismatchError, Record
from strandline.series.sources.json_api.routes import Paging

_NEXT = re.compile(r"(?i)(?:.*[-._@])?next[-_]?(?:page)?[-_]?(?:link|url|uri|cursor|token)?")


class Pager:
    """The state of one paged request. `key` is its route's, for messages."""

    def __init__(self, paging: Paging | None, key: str) -> None:
        self._paging, self._key = paging, f"{key}.paging"
        self._pages = self._count = 0
        self._last: list[Any] = []
        self._seen: set[str] = set()

    def first(self, request: Request) -> Request:
        is_counted = self._paging and self._paging.by in ("page", "offset")
        return self._at_position(request) if is_counted else request

    def following(
        self, request: Request, reply: httpx.Response, body: Any, items: list[Any]
    ) -> Request | None:
        """The request for the next page, or None after the last. A short page is not the last."""
        if (paging := self._paging) is None:
            self._refuse_other_sign(reply, body, "is not declared")
            return None
        if items and items == self._last:
            key = "next" if paging.by == "link" else "parameter"
            problem = f"is '{getattr(paging, key)}', but page {self._pages + 1} repeats the last"
            raise MismatchError(f"{self._key}.{key}", problem, body)
        total, pages = self._number("total", body), self._number("pages", body)
        self._pages, self._count, self._last = self._pages + 1, self._count + len(items), items
        if paging.by in ("page", "offset"):
            has_more = bool(items) and (total is None or self._count < total)
            if pages is not None:
                has_more = self._pages < pages
                if has_more and not items:
                    problem = f"gives {pages:,} pages, but page {self._pages:,} is empty"
                    raise MismatchError(f"{self._key}.pages", problem, body)
            onward = self._at_position(request) if has_more else None
        else:
            onward = self._by_token(paging, request, reply, body)
        if onward is None and total is not None and self._count < total:
            problem = f"gives {total:,} records, but the pages end after {self._count:,}"
            raise MismatchError(f"{self._key}.total", problem, body)
        return onward

    def _at_position(self, request: Request) -> Request:
        paging = self._paging
        assert paging and paging.parameter
        first, past = (1, self._pages) if paging.by == "page" else (0, self._count)
        position = (first if paging.first is None else paging.first) + past
        return replace(request, params={**(request.params or {}), paging.parameter: position})

    def _number(self, key: str, body: Any) -> int | None:
        if (path := getattr(self._paging, key)) is None:
            return None
        parsed = JsonPath.parse(f"{self._key}.{key}", path)
        text = parsed.text_in(Record(body))
        if not (text.isdecimal() if text else parsed.is_optional):
            raise MismatchError(parsed.key, f"is '{path}', which is not a count", text)
        return int(text) if text else None

    def _by_token(
        self, paging: Paging, request: Request, reply: httpx.Response, body: Any
    ) -> Request | None:
        key = f"{self._key}.next"
        if paging.next is None:
            token = reply.links.get("next", {}).get("url")
        elif paging.by == "header":
            token = reply.headers.get(paging.next)
        else:
            path = replace(JsonPath.parse(key, paging.next), is_optional=True)
            token = path.text_in(Record(body))
        if not token or token == "false":
            if self._pages == 1:  # The last page has no link, so only this shows a misspelt one.
                self._refuse_other_sign(reply, body, "finds no next page")
            return None
        if token in self._seen:
            raise MismatchError(key, "leads in a circle", token, "Run again later.")
        self._seen.add(token)
        name = str(paging.parameter)
        if paging.by == "header":
            return replace(request, headers={**request.headers, name: token})
        if paging.by == "cursor":
            return replace(request, params={**(request.params or {}), name: token})
        return replace(request, url=_on_own_server(key, request.url, token), params=None)

    def _refuse_other_sign(self, reply: httpx.Response, body: Any, problem: str) -> None:
        """Raise if the reply plainly has a next page, which the declaration would leave out."""
        top = body if isinstance(body, dict) else {}
        named = list(top.items())
        for name, inner in top.items():
            if isinstance(inner, dict):
                named += [(f"{name}.{key}", value) for key, value in inner.items()]
            elif name == "links" and isinstance(inner, list):
                links = (each for each in inner if isinstance(each, dict))
                named += [(f"links.{each.get('rel')}", each.get("href")) for each in links]
        named += [(f"the header {name}", value) for name, value in reply.headers.items()]
        signs = {name: value for name, value in named if value and _NEXT.fullmatch(name)}
        if link := reply.links.get("next"):
            signs["the header link"] = link["url"]
        if signs:
            advice = "Declare how the route pages."
            raise MismatchError(
                self._key, f"{problem}, but the reply offers one more", signs, advice
            )


def _on_own_server(key: str, base: str, link: str) -> str:
    """A link as a URL on the declared server. Behind a proxy, services often say http for https."""
    try:
        own, url = urlsplit(base), urlsplit(urljoin(base, link))
        is_downgraded = url.hostname == own.hostname and (url.scheme, url.port) == ("http", None)
        if is_downgraded or origin(url.geturl()) == origin(base):
            return url._replace(scheme=own.scheme, netloc=own.netloc).geturl()
    except ValueError:
        pass
    advice = "It is not followed. If the service has moved, change 'url'."
    raise MismatchError(key, "leads to another server", link.partition("?")[0], advice)
