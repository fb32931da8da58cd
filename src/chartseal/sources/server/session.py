"""Requests to one server: when to try again, and who may see the token.

A URL may name a patient or carry a signature, and a server's own words may quote a record. A message therefore holds
only the host, the step and the status.
"""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import urljoin

import httpx
import msgspec
import tenacity

from chartseal.errors import InputError, UnfinishedError
from chartseal.network import is_loopback, retry_after
from chartseal.sources.files import MAX_RECORD_BYTES
from chartseal.sources.server.credentials import Credentials

Result = TypeVar("Result")

ATTEMPTS = 7
MAX_WAIT_SECONDS = 900
FHIR_JSON = "application/fhir+json"

_MAX_REDIRECTS = 10
_TRANSIENT = (408, 425, 429, 500, 502, 503, 504)
_TIMEOUT = httpx.Timeout(300, connect=30)
_RENEW_EARLY_SECONDS = 30
# By OpenSSL's words. None of them passes with time.
_TLS_FAULTS = {
    "certificate is not valid for": "its certificate is for another host. Check the URL.",
    "certificate has expired": "its certificate has expired. Have it renewed.",
    "CERTIFICATE_VERIFY_FAILED": "its certificate is not trusted. Set SSL_CERT_FILE to your CA's.",
    **dict.fromkeys(("WRONG_VERSION_NUMBER", "record layer failure"), "it does not speak TLS. Check the URL's port."),
}


class TransientError(Exception):
    def __init__(self, cause: str, wait: float | None = None) -> None:
        super().__init__(cause)
        self.wait = wait


class StatusError(InputError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Session:
    def __init__(self, client: httpx.Client, base: str, credentials: Credentials) -> None:
        self.base, self.host = base, httpx.URL(base).host
        self._client, self._credentials = client, credentials
        self._token, self._token_url = credentials.token.removeprefix("Bearer "), credentials.token_url
        self._scope = "system/*.read"
        self._expires = 0.0 if credentials.client_id else math.inf

    @classmethod
    @contextmanager
    def open(cls, base: str, credentials: Credentials) -> Iterator["Session"]:
        # A proxy would carry what is safe only on the loopback interface over the network.
        direct = {f"http://{httpx.URL(base).netloc.decode()}": None} if is_secure(base) else {}
        direct |= dict.fromkeys(("http://localhost", "http://127.0.0.1", "http://[::1]"))
        try:
            client = httpx.Client(timeout=_TIMEOUT, headers={"Accept-Encoding": "gzip"}, mounts=direct)
        except OSError:
            raise InputError("SSL_CERT_FILE must be the path of a file of certificates in PEM.") from None
        with client:
            yield cls(client, base, credentials)

    def fault(self, step: str, what: str) -> InputError:
        return InputError(f"{self.host}, {step}: {what}")

    def check_links(self, step: str, asked: str, response: httpx.Response, links: Iterable[str]) -> None:
        """`links` are to get the token. A server that was only redirected to has no say in where it goes."""
        own, answered = {origin(self.base), origin(asked)}, str(response.url)
        if self._credentials and origin(answered) not in own and any(origin(link) not in own for link in links):
            raise self.fault(step, "it redirects to another server, which asks for the token. Give that one's URL.")

    def fetch(
        self,
        step: str,
        url: str,
        receive: Callable[[httpx.Response], Result],
        headers: Callable[[], dict[str, str]] = lambda: {"Accept": FHIR_JSON},
        *,
        token: bool = True,
        method: str = "GET",
        form: Callable[[], dict[str, str]] | None = None,
        attempts: int = ATTEMPTS,
    ) -> Result:
        """`receive` gets a successful response as a stream, and may raise `TransientError` to have it sent again."""

        def attempt() -> Result:
            try:
                with self._follow(step, method, url, headers(), token, form() if form else None) as response:
                    return receive(self._checked(step, response))
            except (httpx.TransportError, httpx.DecodingError) as error:
                if cause := next((cause for sign, cause in _TLS_FAULTS.items() if sign in str(error)), ""):
                    raise self.fault(step, cause) from None
                raise TransientError(type(error).__name__) from None
            except httpx.InvalidURL:
                raise self.fault(step, "the server gave a link that is not a URL.") from None

        retrying = tenacity.Retrying(
            sleep=pause,
            stop=lambda state: state.attempt_number >= attempts or _wait(state) > MAX_WAIT_SECONDS,
            wait=_wait,
            retry=tenacity.retry_if_exception_type(TransientError),
            reraise=True,
        )
        try:
            return retrying(attempt)
        except TransientError as error:
            raise UnfinishedError(f"{self.host}, {step}: gave up for now ({error}). Run again to resume.") from None

    def document(self, step: str, response: httpx.Response, type: type[Result]) -> Result:
        return self.decoded(step, self.body(step, response), type)

    def body(self, step: str, response: httpx.Response) -> bytes:
        content = bytearray()
        for chunk in response.iter_bytes():
            content += chunk
            if len(content) > MAX_RECORD_BYTES:
                raise self.fault(step, f"one answer is over {MAX_RECORD_BYTES >> 20} MiB. Ask for a smaller _count.")
        return bytes(content)

    def decoded(self, step: str, content: bytes, type: type[Result]) -> Result:
        try:
            return msgspec.json.decode(content.removeprefix(b"\xef\xbb\xbf"), type=type)
        except (msgspec.DecodeError, RecursionError, UnicodeDecodeError):
            raise self.fault(
                step, "the answer is not the JSON that FHIR specifies. Check the URL; a login page does this."
            ) from None

    @contextmanager
    def _follow(
        self, step: str, method: str, url: str, headers: dict[str, str], token: bool, form: dict[str, str] | None
    ) -> Iterator[httpx.Response]:
        """A redirect to another origin loses the token for good."""
        renewable = bool(self._credentials.client_id)
        for _ in range(_MAX_REDIRECTS):
            secret = token and bool(self._credentials)
            # A server behind a proxy may give links to its own localhost, which is not ours.
            schemes = ("https",) if origin(self.base)[0] == "https" else ("https", "http")
            if origin(url)[0] not in schemes or ((secret or form) and not is_secure(url)):
                raise self.fault(step, "a token or patients' records would travel unencrypted. Use https.")
            sent = {**headers, "Authorization": f"Bearer {self._bearer()}"} if secret else headers
            with self._client.stream(method, url, headers=sent, data=form) as response:
                if response.status_code == 401 and secret and renewable:
                    self._expires, renewable = 0, False
                    continue
                if not response.has_redirect_location or form:
                    yield response
                    return
            target = urljoin(url, response.headers["location"])
            url, token = target, token and origin(target) == origin(url)
        raise self.fault(step, "the server redirects in a circle. Check the URL.")

    def _checked(self, step: str, response: httpx.Response) -> httpx.Response:
        status = response.status_code
        if status in _TRANSIENT:
            raise TransientError(f"HTTP {status}", retry_after(response.headers))
        if status == httpx.codes.UNAUTHORIZED:
            # Tokens expire within minutes, which must not cost the files that are already here.
            raise UnfinishedError(
                f"{self.host}, {step}: the server answered HTTP 401. Check or renew CHARTSEAL_FHIR_TOKEN, or "
                "CHARTSEAL_FHIR_CLIENT_ID and CHARTSEAL_FHIR_KEY, and run again."
            )
        if not response.is_success:
            advice = "Check the client's scopes." if status == httpx.codes.FORBIDDEN else "Check the URL and its log."
            raise StatusError(f"{self.host}, {step}: the server answered HTTP {status}. {advice}", status)
        return response

    def _bearer(self) -> str:
        if time.monotonic() >= self._expires:
            step = "getting a token"

            def receive(response: httpx.Response) -> dict[str, Any]:
                return self.document(step, response, dict[str, Any])

            def as_json() -> dict[str, str]:
                return {"Accept": "application/json"}

            if not self._token_url:
                found = self.fetch(step, f"{self.base}/.well-known/smart-configuration", receive, as_json, token=False)
                if not isinstance(found.get("token_endpoint"), str):
                    raise self.fault(step, "the server names no token_endpoint. Set CHARTSEAL_FHIR_TOKEN_URL.")
                self._token_url = urljoin(f"{self.base}/", found["token_endpoint"])
                # A server with SMART 2's scopes need not understand the older spelling.
                able = found.get("capabilities")
                if isinstance(able, list) and "permission-v2" in able and "permission-v1" not in able:
                    self._scope = "system/*.rs"
            url, form = self._token_url, lambda: self._credentials.token_request(self._token_url, self._scope)
            try:
                grant = self.fetch(step, url, receive, as_json, token=False, method="POST", form=form)
            except StatusError as error:
                # RFC 6749 section 5.2 refuses with 400, which must not pass for a search that has expired.
                advice = "Check the client's registration, its key, and CHARTSEAL_FHIR_SCOPE."
                raise self.fault(step, f"the server answered HTTP {error.status}. {advice}") from None
            if not isinstance(grant.get("access_token"), str):
                raise self.fault(step, "the answer holds no access_token. Check the client's registration.")
            seconds = int(lifetime) if (lifetime := str(grant.get("expires_in"))).isdecimal() else 300
            self._token = grant["access_token"]
            self._expires = time.monotonic() + max(seconds / 2, seconds - _RENEW_EARLY_SECONDS)
        return self._token


def pause(seconds: float) -> None:
    time.sleep(seconds)


def origin(url: str) -> tuple[str, str, int | None]:
    parsed = httpx.URL(url)
    return parsed.scheme, parsed.host, parsed.port


def is_secure(url: str) -> bool:
    scheme, host, _ = origin(url)
    return scheme == "https" or (scheme == "http" and is_loopback(host))


def _wait(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    asked = error.wait if isinstance(error, TransientError) else None
    return float(2 ** (state.attempt_number - 1)) if asked is None else asked
