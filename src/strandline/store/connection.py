"""Sends requests to one bucket, finds its region, and explains its refusals."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from obstore.exceptions import (
    AlreadyExistsError,
    BaseError,
    InvalidPathError,
    PreconditionError,
    UnauthenticatedError,
)
from obstore.store import from_url

from strandline.errors import StoreError, StrandlineError, UnavailableError
from strandline.store.credentials import AwsChain, Supplier, fetch_credentials, supplier_for
from strandline.tasks import trial
from strandline.tasks.interrupts import interruptible

if TYPE_CHECKING:
    from obstore.store import ObjectStore

T = TypeVar("T")
Verb = Literal["list", "read", "write", "delete"]

RETRIES = 10

_PERMISSIONS = {
    "s3": {
        "list": "s3:ListBucket",
        "read": "s3:GetObject",
        "write": "s3:PutObject",
        "delete": "s3:DeleteObject",
    },
    "gs": {
        "list": "storage.objects.list",
        "read": "storage.objects.get",
        "write": "storage.objects.create",
        "delete": "storage.objects.delete",
    },
    "az": {
        "list": "Storage Blob Data Reader",
        "read": "Storage Blob Data Reader",
        "write": "Storage Blob Data Contributor",
        "delete": "Storage Blob Data Contributor",
    },
}
_ENDPOINTS = {
    "s3": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"),
    "gs": ("GOOGLE_BASE_URL",),
    "az": ("AZURE_STORAGE_ENDPOINT", "AZURE_ENDPOINT"),
}
_EXPIRED = {"ExpiredToken", "TokenRefreshRequired"}
_UNKNOWN = {"InvalidAccessKeyId", "InvalidToken", "SignatureDoesNotMatch", "AuthenticationFailed"}
_ELSEWHERE = {"Redirect", "AuthorizationHeaderMalformed", "IllegalLocationConstraintException"}


class RefusedError(StoreError):
    """A request failed. `status` is that of the reply, if there was one."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class MissingError(StoreError, UnavailableError):
    """There is no such object."""


class ChangedError(StoreError):
    """The object is not the version that the request was for."""


class BucketConnection:
    """The client for one bucket, made on first use. The store's `url` chooses the credentials."""

    def __init__(
        self, url: str, anonymous: bool, region: str | None = None, requester_pays: bool = False
    ) -> None:
        self.url, self.anonymous, self.requester_pays = url, anonymous, requester_pays
        self.scheme, _, rest = url.partition("://")
        self.bucket = rest.partition("/")[0]
        self.root = f"{self.scheme}://{self.bucket}"
        self._mutex = threading.Lock()
        self._clients: dict[tuple[bool, int], ObjectStore] = {}
        self._options: dict[str, Any] | None = None
        self._endpoint = ""
        self._region = region
        self._no_credentials: str | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return BucketConnection, (self.url, self.anonymous, self._region, self.requester_pays)

    def request(
        self, verb: Verb, path: str, send: Callable[[ObjectStore], T], *, slow: bool = False
    ) -> T:
        """Call `send` with a client, and again if a new region or new credentials may help.

        obstore itself retries lost connections and 5xx replies. `slow` allows a long wait.
        """
        recoveries = 2
        while True:
            client = None
            try:
                client = self._client(slow)
                result = interruptible(partial(send, client))
                self._tally(200)
                return result
            except trial.StartOnly:
                self._tally(200)
                raise
            except StrandlineError as error:
                if client:
                    raise
                raise StoreError(f"Cannot {verb} {self.root}/{path}: {error}") from None
            except (BaseError, FileNotFoundError, ValueError) as error:
                if getattr(error, "errno", None):
                    raise  # A local file's.
                self._tally(_status(error))
                if not (client and recoveries and self._recover(client, error)):
                    # Never chained or quoted: its text can hold a token or a signed URL.
                    raise self._explain(verb, path, error) from None
                recoveries -= 1

    def s3_place(self) -> tuple[str, str]:
        """The endpoint, if not AWS's, and the region, as the requests so far have found them."""
        with self._mutex:
            options = self._options = self._options or self._configure()
        usual = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        return self._endpoint, options.get("region") or usual or "us-east-1"

    def _tally(self, status: int | None) -> None:
        if limits := trial.current():
            limits.count(trial.Contact(status, not self.anonymous))

    def _client(self, slow: bool) -> ObjectStore:
        retries = trial.TRIES - 1 if trial.current() else RETRIES
        with self._mutex:
            if self._options is None:
                self._options = self._configure()
            if (slow, retries) not in self._clients:
                # The wait for a reply includes the time that it takes to send a part.
                whole, silence = ("24h", "15min") if slow else ("5min", "30s")
                http: Any = {"timeout": whole, "read_timeout": silence}
                http["allow_http"] = self._endpoint.startswith("http://")
                if self.scheme == "s3" and (bundle := os.environ.get("AWS_CA_BUNDLE")):
                    http["root_certificate"] = Path(bundle).read_bytes()
                self._clients[slow, retries] = from_url(
                    self.root,
                    client_options=http,
                    retry_config={"max_retries": retries},
                    **self._options,
                )
            return self._clients[slow, retries]

    def _configure(self) -> dict[str, Any]:
        self._endpoint = next(filter(None, map(os.environ.get, _ENDPOINTS[self.scheme])), "")
        options: dict[str, Any] = {"skip_signature": True} if self.anonymous else {}
        if self.scheme != "s3":
            return options
        options["disable_bulk_delete"] = True  # Not every compatible service has it.
        if self.requester_pays:
            options["request_payer"] = True
        if supplier := None if self.anonymous else supplier_for(self.url):
            options["credential_provider"] = lambda: self._credentials(supplier)
            if isinstance(supplier, AwsChain):
                options |= supplier.place()
                self._endpoint = options.get("endpoint", self._endpoint)
        return options | ({"region": self._region} if self._region else {})

    def _credentials(self, supplier: Supplier) -> dict[str, Any]:
        self._no_credentials = None
        try:
            return asdict(fetch_credentials(supplier))
        except StrandlineError as error:
            self._no_credentials = str(error)  # obstore hands back an error of its own.
            raise

    def _recover(self, client: ObjectStore, error: Exception) -> bool:
        """Prepare to retry after expired credentials or a wrong region, or else return False."""
        status, code = _reply(error)
        unsaid = status == 400 and not code  # The reply to a HEAD has no body.
        if self.scheme != "s3" or not (unsaid or code in _EXPIRED | _ELSEWHERE):
            return False
        with self._mutex:
            if any(client is each for each in self._clients.values()):  # Else another thread did.
                if code not in _EXPIRED:
                    self._region = self._find_region() or self._region
                self._clients, self._options = {}, None
        return True

    def _find_region(self) -> str | None:
        """The bucket's region. S3 names it even in a refusal, so this needs no credentials."""
        from urllib.error import HTTPError
        from urllib.request import Request, urlopen

        endpoint = self._endpoint.rstrip("/") or "https://s3.amazonaws.com"
        try:
            request = Request(f"{endpoint}/{self.bucket}", method="HEAD")
            reply = interruptible(partial(urlopen, request, timeout=30))
        except HTTPError as refusal:
            reply = refusal
        except OSError:
            return None
        with reply:
            region: str | None = reply.headers.get("x-amz-bucket-region")
        return region

    def _explain(self, verb: Verb, path: str, error: Exception) -> StoreError:
        status, code = _reply(error)
        lead = f"Cannot {verb} {self.root}/{path}"
        if code in ("NoSuchBucket", "ContainerNotFound"):
            return RefusedError(f"{lead}: there is no bucket '{self.bucket}'.", status)
        if isinstance(error, AlreadyExistsError | PreconditionError):
            return ChangedError(f"{lead}: it has been changed meanwhile. Run again.")
        if isinstance(error, FileNotFoundError):
            return MissingError(f"{lead}: it is not there.")
        if isinstance(error, InvalidPathError | ValueError):
            why = "a key has an empty, '.' or '..' part, or a control character. Rename it."
        elif code in _EXPIRED:
            why = "the credentials have expired. Renew them and run again."
        elif code in _UNKNOWN or status == 401:
            why = f"the credentials were not accepted ({code or status}). Check them."
        elif code == "RequestTimeTooSkewed":
            why = "this machine's clock is too far off. Set it."
        elif code in _ELSEWHERE:
            why = "the bucket is in another region. Set AWS_REGION."
        elif status == 403:
            prefix = f"{self.root}/{path[: path.rfind('/') + 1]}"
            lead, permission = f"Cannot {verb} under {prefix}", _PERMISSIONS[self.scheme][verb]
            who = "anonymous users lack" if self.anonymous else "the credentials need"
            why = f"access is denied (403): {who} {permission} there."
        elif status:
            why = f"the service answered {f'{status} {code}'.strip()}."
        elif isinstance(error, UnauthenticatedError):
            why = self._no_credentials or "no credentials could be loaded. Check them."
        elif self.scheme == "az" and "Account must be specified" in str(error):
            why = "the storage account is not known. Set AZURE_STORAGE_ACCOUNT_NAME."
        elif "HTTP error" in str(error):
            why = "the service did not answer. Check the network and the endpoint."
        else:
            why = "the request could not be made. Check the endpoint and the credentials."
        return RefusedError(f"{lead}: {why}", status)


def _status(error: Exception) -> int | None:
    """The HTTP status that an error stands for, or None if the service did not answer."""
    if isinstance(error, UnauthenticatedError):
        return 401
    return 404 if isinstance(error, FileNotFoundError) else _reply(error)[0]


def _reply(error: Exception) -> tuple[int | None, str]:
    """The status and the service's error code, which obstore gives only as text."""
    text = str(error)
    if "Received redirect without LOCATION" in text:
        return 301, "Redirect"
    status = re.search(r"status code: (\d{3})", text)
    code = re.search(r"<Code>(\w{1,60})</Code>", text)
    return int(status[1]) if status else None, code[1] if code else ""
