"""A client for one collection of a STAC API, by the transaction extensions."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urljoin

import httpx

from strandline.errors import StrandlineError
from strandline.net.addresses import origin, shown
from strandline.net.auth import basic
from strandline.net.session import Request, read_json, read_whole, server_message, shared
from strandline.settings.secrets import named_account, usual_account

if TYPE_CHECKING:
    from strandline.publishing.settings import StacApi

Document = dict[str, Any]

PAGE_SIZE = 500
_REFUSALS = (400, 401, 403, 404, 405, 409, 413, 415, 422)


class StacClient:
    """Reads and writes a collection and its items. Lost connections and 5xx replies are retried."""

    def __init__(self, api: StacApi, collection: str) -> None:
        self._url, self._session = api.url, shared(("stac_api", api.url))
        self.collection = f"{api.url}/collections/{quote(collection, safe='')}"
        self._account = (
            named_account(api.secret)
            if api.secret
            else usual_account("STAC_API", httpx.URL(api.url).host)
        )

    def item(self, id_: str) -> str:
        return f"{self.collection}/items/{quote(id_, safe='')}"

    def get(self, url: str) -> Document | None:
        return self._call("GET", url, accept=(404,))[1]

    def require_transactions(self) -> None:
        """Raise unless the API says that its items can be written."""
        if not (classes := self._classes()):
            raise StrandlineError(f"{self._url} is not a STAC API's root. Check 'stac_api.url'.")
        if not any("/extensions/transaction" in each for each in classes):
            raise StrandlineError(f"{self._url} is read-only. Turn on its transaction extensions.")

    def _classes(self) -> list[str]:
        return list((self.get(self._url) or {}).get("conformsTo", []))

    def items(self, fields: Sequence[str]) -> Iterator[Document]:
        """Yield every item of the collection. An API that can will send only these fields."""
        can_choose = any(each.endswith("ogcapi-features#fields") for each in self._classes())
        query = f"limit={PAGE_SIZE}" + f"&fields={','.join(fields)}" * can_choose
        url, seen = f"{self.collection}/items?{query}", set()
        while url:
            page = self._call("GET", url)[1] or {}
            if url in seen or not isinstance(page.get("features"), list):
                raise StrandlineError(f"{shown(url)} does not list items. Check 'stac_api.url'.")
            seen.add(url)
            yield from page["features"]
            after = [each["href"] for each in page.get("links", []) if each.get("rel") == "next"]
            url = urljoin(url, after[0]) if after and page["features"] else ""

    def create(self, url: str, document: Document) -> bool:
        """Create the collection or item at `url`. Return False if there is one already."""
        return self._call("POST", url.rpartition("/")[0], document, accept=(409,))[0] != 409

    def replace(self, url: str, document: Document) -> None:
        self._call("PUT", url, document)

    def delete(self, url: str) -> None:
        self._call("DELETE", url, accept=(404,))

    def _call(
        self, method: str, url: str, json: Document | None = None, accept: Collection[int] = ()
    ) -> tuple[int, Document | None]:
        def read(reply: httpx.Response) -> tuple[int, Document | None]:
            if reply.is_success and method == "GET":
                found = read_json(reply)
                return reply.status_code, found if isinstance(found, dict) else {}
            read_whole(reply)
            if not (reply.is_success or reply.status_code in accept):
                raise self._refusal(method, url, reply)
            return reply.status_code, None

        headers = {}
        # A link to the next page is the server's to choose, and may lead elsewhere.
        if (account := self._account) and origin(url) == origin(self._url):
            login = basic(account) if account.password else f"Bearer {account.token}"
            headers["Authorization"] = login
        request = Request(url, method, headers=headers, json=json, accept=_REFUSALS)
        return self._session.call(request, read)

    def _refusal(self, method: str, url: str, reply: httpx.Response) -> StrandlineError:
        status, said = reply.status_code, server_message(reply)
        lead = f"{method} {shown(url)}: the STAC API answered {status}{f' ({said})' * bool(said)}."
        if status in (401, 403) and self._account:
            advice = f"Check the login in {self._account.where}, and its rights."
        elif status in (401, 403):
            advice = "Set STAC_API_TOKEN, or name a 'secret'."
        elif status in (404, 405):
            advice = "Check 'stac_api.url', and that the API has its transaction extensions on."
        else:
            advice = "Check the API's log."
        return StrandlineError(f"{lead} {advice}")
