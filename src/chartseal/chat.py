"""The one client for OpenAI-compatible chat endpoints. It contacts only the address that the caller gave.

No error quotes a request or a reply, since either may hold a patient's text.
"""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from queue import SimpleQueue
from typing import Annotated, Literal, NamedTuple, Self, TypeVar

import httpx
import msgspec
import tenacity

from chartseal.errors import ChartsealError, InputError
from chartseal.network import is_loopback, retry_after

Job = TypeVar("Job")
Result = TypeVar("Result")

KEY_VARIABLE = "CHARTSEAL_API_KEY"
MAX_REPLY_BYTES = 8 << 20
MAX_CONCURRENCY = 256
MAX_WAIT_SECONDS = 120

_BACKOFF = tenacity.wait_random_exponential(multiplier=0.5, max=30)
_ADVICE = {
    401: f"Set {KEY_VARIABLE} to a key that it accepts.",
    403: f"Set {KEY_VARIABLE} to a key that may use this model.",
    404: "Check the model's name, and that the address ends in /v1.",
    405: "Check that the address ends in /v1.",
}


class ChatError(ChartsealError):
    """One request failed for good. Others may still succeed."""


class _TransientError(ChatError):
    def __init__(self, reason: str, retry_after: float | None = None) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class Message(msgspec.Struct, frozen=True):
    role: Literal["system", "developer", "user", "assistant"]
    content: str


class Reply(NamedTuple):
    """`cut_short` says that the token limit or a content filter ended the text."""

    text: str
    refused: bool
    cut_short: bool


@dataclass(frozen=True)
class Endpoint:
    """`url` is the API's base, as in `http://127.0.0.1:8080/v1`. `options` go into each request's body."""

    url: str = field(repr=False)
    model: str
    key: str | None = field(default=None, repr=False)
    options: Mapping[str, object] = field(default_factory=dict)
    timeout: float = 300
    attempts: int = 5
    concurrency: int = 4

    def __post_init__(self) -> None:
        try:
            url = httpx.URL(self.url)
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host:
            raise InputError("The endpoint must be an http or https address, such as http://127.0.0.1:8080/v1.")
        if url.scheme == "http" and (self.key or url.userinfo) and not self.is_local:
            raise InputError("A key is never sent to another machine without encryption. Use an https address.")
        if self.key and not (self.key.isascii() and self.key.isprintable()):
            raise InputError(f"The key has a line break or a character outside ASCII. Check {KEY_VARIABLE}.")
        if not (self.timeout > 0 and self.attempts >= 1 and 1 <= self.concurrency <= MAX_CONCURRENCY):
            raise InputError(f"Timeout and attempts must be above 0, and concurrency from 1 to {MAX_CONCURRENCY}.")

    @property
    def is_local(self) -> bool:
        return is_loopback(httpx.URL(self.url).host)


class _Said(msgspec.Struct):
    content: str | None = None
    refusal: str | None = None


class _Choice(msgspec.Struct):
    message: _Said
    finish_reason: str | None = None


class _Completion(msgspec.Struct):
    choices: Annotated[list[_Choice], msgspec.Meta(min_length=1)]


class Chat:
    """A context manager, safe to share between threads."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        url = httpx.URL(endpoint.url)
        self._url = url.copy_with(path=url.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions")
        self._closed = threading.Event()
        unlimited = httpx.Limits(max_connections=None)
        self._client = httpx.Client(
            headers={"Authorization": f"Bearer {endpoint.key}"} if endpoint.key else None,
            timeout=httpx.Timeout(endpoint.timeout, connect=min(endpoint.timeout, 10)),
            limits=unlimited,
            # With a transport of its own, no proxy in the environment carries a request for this machine to another.
            transport=httpx.HTTPTransport(limits=unlimited) if endpoint.is_local else None,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._client.close()

    def complete(self, messages: Sequence[Message]) -> Reply:
        """Raises ChatError if this request fails, and InputError if the endpoint would refuse every request."""
        body = msgspec.json.encode({**self.endpoint.options, "model": self.endpoint.model, "messages": messages})
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_TransientError),
            stop=tenacity.stop_after_attempt(self.endpoint.attempts),
            wait=_pause,
            sleep=self._sleep,
            reraise=True,
        )
        return retrying(self._post, body)

    def each(self, work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[tuple[Job, Result | ChatError]]:
        """Run `work`, which calls `complete`, for several jobs at once. Results come in the order that they finish."""
        finished = SimpleQueue[tuple[Job, Result | Exception]]()

        def attempt(job: Job) -> None:
            try:
                finished.put((job, work(job)))
            except Exception as error:
                finished.put((job, error))

        waiting, running = iter(jobs), 0
        while True:
            for job in islice(waiting, self.endpoint.concurrency - running):
                # An executor's threads are joined at exit, so Ctrl-C would wait for the slowest reply.
                threading.Thread(target=attempt, args=(job,), daemon=True).start()
                running += 1
            if not running:
                return
            job, result = finished.get()
            running -= 1
            if isinstance(result, Exception) and not isinstance(result, ChatError):
                raise result
            yield job, result

    def _sleep(self, seconds: float) -> None:
        if self._closed.wait(seconds):
            raise ChatError("cancelled")

    def _post(self, body: bytes) -> Reply:
        deadline, content = time.monotonic() + self.endpoint.timeout, bytearray()
        try:
            with self._client.stream(
                "POST", self._url, content=body, headers={"Content-Type": "application/json"}
            ) as response:
                _check_status(response)
                for chunk in response.iter_bytes():
                    content += chunk
                    if len(content) > MAX_REPLY_BYTES:
                        raise ChatError(f"the reply is longer than {MAX_REPLY_BYTES >> 20} MiB")
                    if time.monotonic() > deadline:
                        raise _TransientError("timed out")
        except httpx.TimeoutException:
            raise _TransientError("timed out") from None
        except httpx.RequestError as error:
            raise _TransientError(f"the connection failed ({type(error).__name__})") from None
        return _read(content)


def _check_status(response: httpx.Response) -> None:
    """The statuses that are tried again are those that OpenAI's own client tries again."""
    status = response.status_code
    if status in (408, 409, 429) or status >= 500:
        raise _TransientError(f"HTTP {status}", retry_after(response.headers))
    if status in _ADVICE or 300 <= status < 400:
        raise InputError(
            f"The endpoint answered HTTP {status}. "
            + _ADVICE.get(status, "Redirects are not followed, so give the final address.")
        )
    if status != 200:
        raise ChatError(f"HTTP {status} (the text may be too long for the model, or an option unknown to it)")


def _pause(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    if isinstance(error, _TransientError) and error.retry_after is not None:
        return min(error.retry_after, MAX_WAIT_SECONDS)
    return _BACKOFF(state)


def _read(content: bytearray) -> Reply:
    try:
        choice = msgspec.json.decode(content, type=_Completion).choices[0]
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise _TransientError("the reply is not a chat completion") from None
    text = choice.message.content or choice.message.refusal or ""
    cut_short = choice.finish_reason in ("length", "content_filter")
    if not text.strip():
        raise ChatError("the reply was cut off before any text") if cut_short else _TransientError("the reply is empty")
    return Reply(text, not choice.message.content, cut_short)
