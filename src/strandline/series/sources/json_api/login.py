"""The logins of JSON services: a key, Basic, and OAuth's client credentials."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import httpx

from strandline.errors import masking
from strandline.net.addresses import AuthScope, host, shown
from strandline.net.auth import AuthHeader, basic
from strandline.net.retry import LoginError
from strandline.net.session import Request, shared
from strandline.settings.secrets import Account
from strandline.sources.service import EagerAuthenticator, login_reply

_SHORTEST_DISTINCT = 8


@dataclass(frozen=True, slots=True)
class Login:
    """An account, and how it is presented to a service."""

    account: Account = field(repr=False)
    key_header: str | None = None
    key_parameter: str | None = None
    token_url: str | None = None
    scope: str | None = None

    @property
    def headers(self) -> dict[str, str]:
        """The header of a key. The session drops it at a redirect to another server."""
        return {self.key_header: self.account.token} if self.key_header else {}


class JsonAuthenticator(EagerAuthenticator):
    """Presents a `Login` to the server of one URL, and to no other."""

    def __init__(self, url: str, login: Login) -> None:
        super().__init__(AuthScope([url]))
        self._login, self._is_refused = login, False
        account = login.account
        if (login.key_header or login.key_parameter) and not account.token:
            raise LoginError(f"{account.where} has two lines. Set it to the key alone.")
        if login.token_url and account.token:
            raise LoginError(f"{account.where} needs two lines: the client's id and its secret.")
        # Servers repeat what they are sent, under names that only the project knows.
        secret = account.token or account.password
        if secret and masking.masked(secret, is_quoted=True) == secret:
            masking.hide(secret, "...", is_plain=len(secret) < _SHORTEST_DISTINCT)

    def authorization(self, url: httpx.URL) -> str | None:
        # A wrong password is tried once, and not for every site: accounts get locked.
        if self._is_refused:
            raise self._refusal()
        is_key = self._login.key_header or self._login.key_parameter
        return None if is_key else super().authorization(url)

    def signed(self, url: httpx.URL) -> httpx.URL:
        name = self._login.key_parameter
        is_due = name and url in self.scope
        return url.copy_set_param(str(name), self._login.account.token) if is_due else url

    def renew(self, reply: httpx.Response) -> None:
        if reply.url not in self.scope:
            raise LoginError(f"{host(reply.url)} asks for a login, which is only for 'url'.")
        if not self._login.token_url:
            self._is_refused = bool(self._login.account.password)
            raise self._refusal()
        super().renew(reply)

    def obtain(self, refused: str | None) -> AuthHeader:
        login, account = self._login, self._login.account
        if self._is_refused:  # While this thread waited for its turn.
            raise self._refusal()
        if not login.token_url:
            return AuthHeader.bearer(account.token) if account.token else AuthHeader(basic(account))
        form = {"grant_type": "client_credentials"} | (
            {"scope": login.scope} if login.scope else {}
        )
        form |= {"client_id": account.username, "client_secret": account.password}
        request = Request(login.token_url, "POST", form=form, accept=range(400, 600))
        match shared("login").call(request, lambda reply: login_reply(reply, "token_url")):
            case None:
                self._is_refused = True
                raise self._refusal()
            case {"access_token": str(token)} as grant if token:
                lasts_s = str(grant.get("expires_in"))
                return AuthHeader.bearer(token, int(lasts_s) if lasts_s.isdecimal() else math.inf)
        raise LoginError(f"{shown(login.token_url)} sent no token. Check 'token_url'.")

    def _refusal(self) -> LoginError:
        return LoginError(f"the server refused the login. Correct {self._login.account.where}.")
