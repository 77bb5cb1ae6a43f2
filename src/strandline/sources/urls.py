"""The `urls` source: files at addresses that spell their date, or at listed ones."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self
from urllib.parse import unquote, urlsplit

import httpx
from pydantic import Field, model_validator

from strandline.errors import GranuleError, UnavailableError
from strandline.errors.masking import masked, unexpanded, without_keys
from strandline.formats import path_dates, product_names
from strandline.net.addresses import AuthScope, RedactedUrl, ServiceUrl, WebUrl, file_name, shown
from strandline.net.auth import Authenticator, SecretAuthenticator
from strandline.net.download import download
from strandline.net.limits import concurrently
from strandline.net.session import Request, read_whole
from strandline.settings import fingerprint, invalid
from strandline.settings.secrets import SecretName
from strandline.sources import grib_index
from strandline.sources.base import Listing, UnusableGranule
from strandline.sources.granule import Asset, Granule, Period, newest_versions
from strandline.sources.http import OneOrMany, RemoteSource, has_versions, make_granule
from strandline.sources.remote_tiff import RemoteTiff
from strandline.tasks import trial

LONGEST_GAP = 60
"""Where a period is open, so many days without a file are taken for the end of the series."""

_FIELD = re.compile(r"\{date:([^{}]+)}")
_CODE = re.compile(r"%[YymdjHMSbB]")
_SAMPLED_URLS = 20
_FIRST_DAY = date(1900, 1, 1)
_FURTHEST_FORECAST = timedelta(days=400)


@dataclass(frozen=True, slots=True)
class GribMessages(Asset):
    """Some of the messages of a GRIB file."""

    ranges: tuple[range, ...] = ()


class _Address(NamedTuple):
    """A URL or a template of one, in three spellings."""

    url: str
    public: str
    """The URL with `${NAME}` in place of its secrets, for ids and names."""
    keyless: str
    """The URL without its keys, so that it stays the same when one is rotated."""

    @classmethod
    def of(cls, url: str) -> Self:
        return cls(url, unexpanded(url), without_keys(url))

    def at(self, moment: datetime) -> Self:
        return type(self)(*(_fill(template, moment) for template in self))

    @property
    def name(self) -> str:
        return file_name(self.public)

    @property
    def path(self) -> str:
        path, public = urlsplit(self.url).path, shown(self.public)
        if public.endswith(path):
            return path
        # One variable may hold the host and the start of the path.
        return below if "${" in (below := urlsplit(public).path) else public.rpartition("//")[2]


class _Candidate(NamedTuple):
    """An address at which a file may be, with the id and times that its granule would have."""

    address: _Address
    id: str
    times: path_dates.Span


class Urls(RemoteSource):
    """Files on a web server."""

    type: Literal["urls"] = Field(description="The kind of source.")
    url: OneOrMany[WebUrl] = Field(
        (),
        repr=False,
        description="A template, or several, with the date as strftime codes or `{date:%Y%m%d}`.",
    )
    hours: OneOrMany[Annotated[int, Field(ge=0, le=23)]] = Field(
        (0,), min_length=1, description="The UTC hours that fill `%H`: one file for each."
    )
    urls: OneOrMany[WebUrl] = Field(
        (), repr=False, description="In place of `url`: a list of files, dated by their paths."
    )
    time: str | None = Field(
        None, description="How `urls` spell the time, in strptime codes. Default: the usual ways."
    )
    messages: dict[str, Annotated[OneOrMany[str], Field(min_length=1)]] = Field(
        {}, description="Fetch only these GRIB messages, by ECMWF's `.index`: {param: [2t, msl]}."
    )
    missing: OneOrMany[Annotated[int, Field(ge=400, le=499)]] = Field(
        (404, 410), description="The statuses that mean no file. Some buckets answer 403."
    )
    secret: SecretName | None = Field(
        None, description="The name of a secret that holds a token, or a user name and password."
    )
    trusted_hosts: OneOrMany[ServiceUrl] = Field(
        (), description="URLs of further servers that may be given the secret."
    )

    def choice(self) -> dict[str, Any]:
        names = [unexpanded(each).partition("?")[0].rpartition("/")[2] for each in self.url]
        return super().choice() | ({"url": names} if names else {})

    @model_validator(mode="after")
    def _check_addresses(self) -> Self:
        if bool(self.url) == bool(self.urls):
            raise invalid("takes either 'url', a dated template, or 'urls', a list of files.")
        noon = datetime(2001, 2, 3, 12, tzinfo=UTC)
        for template in self.url:
            if re.search(r"[{}]", _fill(template, noon)):
                raise invalid("has a field that is not a date. Write {date:%Y%m%d}.", "url")
            if _fill(template, noon) == _fill(template, noon + timedelta(days=400)):
                advice = "Write it as %Y%m%d or {date:%Y%m%d}, or list fixed files under 'urls'."
                raise invalid(f"has no date in it. {advice}", "url")
            if len({_fill(template, noon.replace(hour=h)) for h in self.hours}) < len(self.hours):
                raise invalid("needs %H in 'url', and no hour twice.", "hours")
        if self.time is not None:
            if self.url:
                raise invalid("is for 'urls'. A template gives its own time.", "time")
            try:
                path_dates.compile_pattern(self.time)
            except ValueError as error:
                raise invalid(str(error), "time") from error
        return self

    @property
    def is_endless(self) -> bool:
        return bool(self.url)

    def find(self, period: Period) -> Listing:
        results = self._from_template(period) if self.url else self._from_list(period)
        # The bands of a known product are one granule.
        joined: dict[tuple[str, str], Granule] = {}
        for granule in (result for result in results if isinstance(result, Granule)):
            first = joined.setdefault((granule.id, granule.name), granule)
            if granule.assets[0].name not in {asset.name for asset in first.assets}:
                joined[first.id, first.name] = replace(first, assets=first.assets + granule.assets)
        granules = sorted(newest_versions(joined.values()), key=lambda one: (one.start, one.id))
        return Listing(
            granules, [result for result in results if isinstance(result, UnusableGranule)]
        )

    def sample(self, period: Period) -> Listing:
        """The granules at the last few `urls`, since each costs a request."""
        if period != Period() or len(self.urls) <= _SAMPLED_URLS:
            return self.find(period)
        trial.note_cut_short()
        return self.model_copy(update={"urls": self.urls[-_SAMPLED_URLS:]}).find(period)

    def fetch(self, asset: Asset, target: Path) -> Path:
        if not isinstance(asset, GribMessages):
            return super().fetch(asset, target)
        download(self._download_session(), asset.href, target, size=asset.size, ranges=asset.ranges)
        if not grib_index.are_whole_messages(target):
            target.unlink()
            raise UnavailableError(f"{shown(asset.href)} does not agree with its .index.")
        return target

    def fetch_header(self, asset: Asset, target: Path) -> RemoteTiff | Path:
        return (self.fetch if self.messages else super().fetch_header)(asset, target)

    def _authenticator(self) -> Authenticator | None:
        scope = AuthScope([*self.url, *self.urls, *self.trusted_hosts])
        return SecretAuthenticator(scope, self.secret) if self.secret else None

    def _from_template(self, period: Period) -> list[Granule | UnusableGranule]:
        today = datetime.now(UTC).date()
        first = max(period.first, _FIRST_DAY)
        last = min(period.last, today + _FURTHEST_FORECAST if self.forecast else today)
        ahead: list[Granule | UnusableGranule] = []
        if self.forecast and period.last == date.max:
            ahead = self._walk(_days(max(first, today + timedelta(days=1)), last))
            last = today
        days = _days(first, last)
        return ahead + (self._walk(days[::-1]) if period.first == date.min else self._on_days(days))

    def _walk(self, days: range) -> list[Granule | UnusableGranule]:
        """Look for files on these days in order, until a gap of `LONGEST_GAP` days."""
        results: list[Granule | UnusableGranule] = []
        for start in range(0, len(days), LONGEST_GAP):
            found = self._on_days(days[start : start + LONGEST_GAP])
            results += found
            if not any(isinstance(result, Granule) for result in found):
                break
        return results

    def _on_days(self, days: range) -> list[Granule | UnusableGranule]:
        """Look for the templates' files on these days, which are ordinals."""
        candidates, templates = [], [_Address.of(template) for template in self.url]
        for day in map(datetime.fromordinal, days):
            for moment in (day.replace(hour=hour, tzinfo=UTC) for hour in self.hours):
                # A month's file belongs to its first day.
                eve = moment - timedelta(days=1)
                due = [each for t in templates if (each := t.at(moment)).url != _fill(t.url, eve)]
                ids = _unique_ids({each: f"{moment:%Y%m%dT%H}/{each.name}" for each in due})
                candidates += [_Candidate(each, id_, (moment, moment)) for each, id_ in ids.items()]
        return [
            result for result in concurrently(self._probe, candidates, self.connections) if result
        ]

    def _from_list(self, period: Period) -> list[Granule | UnusableGranule]:
        today = datetime.now(UTC).date()
        results: list[Granule | UnusableGranule] = []
        candidates, undated = [], {}
        ids = _unique_ids({each: each.path for each in map(_Address.of, self.urls)})
        for address, id_ in ids.items():
            url = address.url
            try:
                times = self._times(address)
            except GranuleError as error:
                undated[address] = len(results)
                results.append(_refusal(url, str(error), None))
                continue
            if (day := times[0].date()) not in period:
                continue
            if day > today and not self.forecast:
                reason = f"its date, {day}, is in the future. Declare forecast: true if it is one."
                results.append(_refusal(url, reason, day))
            else:
                candidates.append(_Candidate(address, id_, times))
        # A reader may find the days inside these, and must then know when they change.
        headers = concurrently(self._headers, [each.url for each in undated], self.connections)
        for (address, at), about in zip(undated.items(), headers, strict=True):
            if about:
                results[at] = replace(
                    results[at], assets=(_asset(address.name, address.url, about),)
                )
        found = concurrently(self._probe, candidates, self.connections)
        absent = "the server has no such file. Check 'urls'."
        return results + [
            result or _refusal(address.url, absent, times[0].date())
            for result, (address, _, times) in zip(found, candidates, strict=True)
        ]

    def _times(self, address: _Address) -> path_dates.Span:
        # The digits of a key are no date, unless what looked like a key holds the only one.
        if times := self._times_in(address.keyless) or self._times_in(address.url):
            return times
        fault = f'it does not fit time: "{self.time}"' if self.time else "its path has no time"
        path = masked(unquote(urlsplit(address.url).path), is_quoted=True).lstrip("/")
        raise GranuleError(f"{fault}. {path_dates.advice(path)}")

    def _times_in(self, url: str) -> path_dates.Span | None:
        # Never the query, where a signature has a date of its own.
        path = unquote(urlsplit(url).path).lstrip("/")
        return path_dates.acquisition_time(path, file_name(url), self.time)

    def _probe(self, candidate: _Candidate) -> Granule | UnusableGranule | None:
        """The granule at an address, a refusal, or None if the server has no file there."""
        url, name = candidate.address.url, file_name(candidate.address.url)
        if (headers := self._headers(url)) is None:
            return None
        product = product_names.parse_name(name)
        asset = _asset(name, url, headers)
        version = asset.version
        if not has_versions(product):
            asset = replace(asset, version="")
        try:
            if headers.get("Content-Type", "").startswith("text/html"):
                raise GranuleError("the server has a web page there. Check the URL and the login.")
            if self.messages:
                if (ranges := self._ranges(url)) is None:
                    return None
                version = f"{version} {fingerprint([(r.start, r.stop) for r in ranges])}"
                asset = GribMessages(
                    name, RedactedUrl(url), sum(map(len, ranges)), version, None, ranges
                )
        except GranuleError as error:
            return _refusal(url, str(error), candidate.times[0].date())
        granule = make_granule(
            product, candidate.id, candidate.address.name, candidate.times, (asset,)
        )
        return replace(granule, start=candidate.times[0], end=candidate.times[1])

    def _headers(self, url: str) -> httpx.Headers | None:
        """A file's headers, or None if it is missing. Where HEAD is refused, a GET is sent."""
        plain, no_head = {"Accept-Encoding": "identity"}, {403, 405, 501} - set(self.missing)
        request = Request(url, "HEAD", headers=plain, accept={*self.missing, *no_head})
        reply = self._download_session().call(request, _drained)
        if reply.status_code in no_head:
            request = Request(url, headers=plain | {"Range": "bytes=0-0"}, accept=self.missing)
            reply = self._download_session().call(request, _drained)
        return reply.headers if reply.is_success else None

    def _ranges(self, url: str) -> tuple[range, ...] | None:
        """The byte ranges of `messages`. None until the index, which follows its file, is there."""
        request = Request(grib_index.index_url(url), accept=self.missing)
        index = self._download_session().call(
            request, lambda r: read_whole(r) if r.is_success else None
        )
        return None if index is None else tuple(grib_index.choose(index, self.messages))


def _asset(name: str, url: str, headers: httpx.Headers) -> Asset:
    length = headers.get("Content-Range", headers.get("Content-Length", "")).rpartition("/")[2]
    size = int(length) if length.isdigit() and "Content-Encoding" not in headers else None
    etag = headers.get("ETag", "").removeprefix("W/")
    return Asset(
        name, RedactedUrl(url), size or None, etag or f"{size} {headers.get('Last-Modified')}"
    )


def _drained(reply: httpx.Response) -> httpx.Response:
    """Read a short reply to its end, which keeps the connection open. A whole file is left."""
    if reply.request.method == "HEAD" or reply.status_code == 206:
        read_whole(reply)
    return reply


def _fill(template: str, moment: datetime) -> str:
    """Put a time into a URL template. With a {date:...} in it, any other % is the URL's own."""
    if _FIELD.search(template):
        return _FIELD.sub(lambda found: moment.strftime(found[1]), template)
    return _CODE.sub(lambda found: moment.strftime(found[0]), template)


def _days(first: date, last: date) -> range:
    return range(first.toordinal(), last.toordinal() + 1)


def _unique_ids(ids: dict[_Address, str]) -> dict[_Address, str]:
    """Add a digest to ids that two URLs share. Ids omit the host, so that mirrors agree."""
    uses = Counter(ids.values())

    def digest(address: _Address) -> str:
        # Spelled as a variable where a key was left out, so that `renamed` pairs it with any.
        text = fingerprint(address.keyless)
        return text if address.keyless == address.url else f"${{{text}}}"

    return {each: id_ if uses[id_] == 1 else f"{id_}#{digest(each)}" for each, id_ in ids.items()}


def _refusal(url: str, reason: str, day: date | None) -> UnusableGranule:
    return UnusableGranule(
        (Asset(file_name(url), RedactedUrl(url)),), masked(f"{shown(url)}: {reason}"), day
    )
