"""Requests the pages of a route, and explains a reply that is not as declared."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import httpx

from strandline.errors import SourceError
from strandline.net.addresses import shown
from strandline.net.redaction import Redactor
from strandline.net.retry import TransientError
from strandline.net.session import Request, read_json, shared
from strandline.series.sources.json_api.login import JsonAuthenticator
from strandline.series.sources.json_api.paging import Pager
from strandline.series.sources.json_api.paths import JsonPath, MismatchError, Record
from strandline.series.sources.json_api.routes import Route
from strandline.series.sources.json_api.templates import filled, filled_path
from strandline.sources.service import OverloadError, Paging, ServiceSession
from strandline.tasks import trial

if TYPE_CHECKING:
    from strandline.series.sources.json_api.service import JsonService

T = TypeVar("T")

_SHOWN, _REDACTED = 300, 20_000
"""How many characters of a reply are shown, and how many are first searched for secrets."""


class UnexpectedReplyError(TransientError):
    """A reply without its records: a passing error inside HTTP 200, or a wrong declaration."""

    tries = 3
    advice = "If the service is well, correct the declaration."


class JsonClient:
    """The requests of one source."""

    def __init__(self, source: JsonService) -> None:
        url, api, login, connections = source.url, source.api, source.login(), source.connections
        self._source, self._url, self._api = source, url, api
        self._headers = api.headers | (login.headers if login else {})
        timeout_s = api.timeout.total_seconds() if api.timeout else None
        self._session = shared(
            ("json", url, login, connections, timeout_s),
            lambda: ServiceSession(
                login and JsonAuthenticator(url, login),
                connections=connections,
                read_timeout_s=timeout_s,
            ),
        )

    def key_of(self, route: Route) -> str:
        """Where the declaration has a route, as messages name it."""
        for key in ("site_routes", "reading_routes"):
            if route in (routes := getattr(self._api, key)):
                return f"{key}.{routes.index(route)}" if len(routes) > 1 else key
        return "detail_route" if route is self._api.detail_route else "parameter_route"

    def pages(
        self, route: Route, values: Mapping[str, Any], convert: Callable[[list[Record]], T]
    ) -> Iterator[T]:
        """What `convert` makes of each page's records. It may raise a MismatchError."""
        key, too_much = self.key_of(route), getattr(route, "halve_on", ())
        path, pager = JsonPath.parse(f"{key}.records", route.records), Pager(route.paging, key)
        request: Request | None = pager.first(
            Request(
                f"{self._url}/{filled_path(route.path.lstrip('/'), values)}",
                "GET" if route.body is None else "POST",
                filled(route.query, values),
                self._headers,
                filled(route.body, values),
                accept=(*route.empty_on, *too_much),
            )
        )

        def read(request: Request, reply: httpx.Response) -> tuple[T, list[Any], Any] | None:
            if reply.status_code in too_much:
                raise OverloadError(f"{shown(reply.url)}: the server answered {reply.status_code}.")
            if not reply.is_success or reply.status_code == httpx.codes.NO_CONTENT:
                return None
            try:
                body = read_json(reply)
            except TransientError as error:
                raise TransientError(f"{error} Found: {_quoted(reply.text, reply)}") from None
            with self._explained(reply, UnexpectedReplyError):
                body = self._source.reshape(route, body)
                records, items = path.records(body), path.outer_items(body)
            with self._explained(reply, SourceError):
                return convert(records), items, pager.following(request, reply, body, items)

        limits, is_first = Paging(self._url), True
        while request:
            if (page := self._session.call(request, partial(read, request))) is None:
                if is_first:
                    return
                raise SourceError(f"{shown(request.url)} sent no next page. Run again later.")
            converted, items, request = page
            yield converted
            if request is None or trial.has_enough_pages():
                return
            limits.go_past(items)
            # Past the first page, a status that means no records would hide a gap.
            request, is_first = replace(request, accept=too_much), False

    @contextmanager
    def _explained(self, reply: httpx.Response, kind: type[SourceError]) -> Iterator[None]:
        try:
            yield
        except MismatchError as error:
            found = _quoted(json.dumps(error.found, ensure_ascii=False), reply)
            advice = error.advice and _quoted(error.advice, reply)
            key = self._source.key_named(error.key)
            message = f"{shown(reply.url)}: '{key}' {error.problem}. Found: {found}. {advice}"
            raise kind(message.strip()) from None


def _quoted(text: str, reply: httpx.Response) -> str:
    """The start of a server's text, on one line and without the secrets that it may repeat."""
    redactor = Redactor((), ())
    for name, value in reply.request.headers.items():
        redactor.header(name, value)
    text = re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", redactor.finish(redactor.body(text[:_REDACTED])))
    return text[:_SHOWN].strip() + "..." * (len(text) > _SHOWN)
