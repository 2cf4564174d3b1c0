"""Sends one model request and reads its streamed response, with timeouts and size limits, for any provider API."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import httpx2

from wakeline.trajectory.v1 import observation_pb2 as observed
from wakeline_runtime.config.agents_schema import Api
from wakeline_runtime.models import error_classifier
from wakeline_runtime.models.call_types import OnText, Reply
from wakeline_runtime.models.model_failure import ModelFailure
from wakeline_runtime.models.stream_reader import MAX_REPLY_CHARS, Reader

# One event may repeat the whole reply, escaped.
_MAX_EVENT_BYTES = 8 * MAX_REPLY_CHARS
# Well above the size of the longest reply, even with one JSON event per token.
_MAX_STREAM_BYTES = 128 * 2**20
# How long a finished reply waits for its usage and its last event, which some servers never send.
_FINISHED_SECONDS = 3
# A connection is reused only if its response was read to the end, which is not worth waiting long for.
_DRAIN_SECONDS = 1
# Events are read as plain JSON and not checked, so a malformed one shows as one of these.
_MALFORMED = (ValueError, TypeError, AttributeError, LookupError, RecursionError)
_WRONG_API = "Check that the base URL and the API are right."


class Route(NamedTuple):
    url: httpx2.URL
    reader: Callable[[OnText], Reader]


@dataclass(frozen=True, slots=True, repr=False)
class StreamingModel:
    """A model client that sends the body unchanged, because its digest is stored, and reads events as plain JSON."""

    http: httpx2.AsyncClient
    routes: Mapping[Api, Route]
    # How long the server may send nothing. A stream that keeps sending has no time limit here.
    idle_seconds: float

    async def close(self) -> None:
        await self.http.aclose()

    async def reply(self, api: Api, body: bytes, on_text: OnText) -> Reply:
        route = self.routes[api]
        reader = route.reader(on_text)
        try:
            await self._stream(route.url, body, reader)
            return reader.reply()
        except TimeoutError:
            hint = f"It sent nothing for {self.idle_seconds:g} seconds. For a slow server, raise timeout_seconds."
            raise ModelFailure(observed.FAILURE_KIND_TIMEOUT, hint=hint) from None
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            raise _unreachable(error) from None
        except httpx2.HTTPError:
            raise error_classifier.broken_response() from None
        except _MALFORMED:
            raise error_classifier.broken_response(_WRONG_API) from None

    async def _stream(self, url: httpx2.URL, body: bytes, reader: Reader) -> None:
        try:
            async with (
                asyncio.timeout(self.idle_seconds) as deadline,
                self.http.stream("POST", url, content=body) as response,
            ):
                if not response.is_success:
                    raise error_classifier.from_response(response, await _error_text(response))
                await _Body(response, reader, deadline, self.idle_seconds).read()
        except (TimeoutError, httpx2.HTTPError):
            # If the reply is already complete it will be billed, so ignore the error instead of causing a retry.
            if not (reader.is_finished or reader.has_stream_ended):
                raise


@dataclass(repr=False)
class _Body:
    """Feeds a successful response's body to a stream reader, and extends the idle timeout as data arrives."""

    _response: httpx2.Response
    _reader: Reader
    _deadline: asyncio.Timeout
    _idle_seconds: float
    # Buffers the body until the first event. A body with no events is a non-streamed reply or an error.
    _without_events: bytearray | None = field(default_factory=bytearray)

    async def read(self) -> None:
        reader = self._reader
        # Override the content type, because some servers mislabel their stream.
        headers = {"content-type": "text/event-stream; charset=utf-8"}
        chunks: Any = self._chunks()
        stream = httpx2.Response(200, headers=headers, content=chunks, request=self._response.request)
        events: Any = aiter(httpx2.EventSource(stream, _MAX_EVENT_BYTES))
        async with aclosing(chunks), aclosing(events):
            async for event in events:
                if event.data and not reader.has_stream_ended:
                    self._without_events = None
                    if event.event == "error":
                        raise reader.failure(event.data)
                    reader.feed_event(event.data)
                    if reader.is_finished or reader.has_stream_ended:
                        self._set_timeout(
                            _DRAIN_SECONDS if reader.has_stream_ended else min(_FINISHED_SECONDS, self._idle_seconds)
                        )
        if self._without_events:
            # llama.cpp sends an error in a field of its own, which server-sent events do not have.
            text = self._without_events.decode(errors="replace").strip().removeprefix("error:")
            try:
                reader.feed_response(text)
            except _MALFORMED:
                raise error_classifier.broken_response(_WRONG_API, text[:1000]) from None

    async def _chunks(self) -> AsyncIterator[bytes]:
        self._set_timeout(self._idle_seconds)
        received = 0
        async for chunk in self._response.aiter_bytes():
            if (received := received + len(chunk)) > _MAX_STREAM_BYTES:
                raise error_classifier.broken_response()
            # Keep-alive comments and pings reset the idle timeout, unless the reply is already finished.
            if not (self._reader.is_finished or self._reader.has_stream_ended):
                self._set_timeout(self._idle_seconds)
            if self._without_events is not None and len(self._without_events) < _MAX_EVENT_BYTES:
                self._without_events += chunk
            yield chunk
        # Some servers end the last event with no blank line.
        yield b"\n\n"

    def _set_timeout(self, seconds: float) -> None:
        if not self._deadline.expired():
            self._deadline.reschedule(asyncio.get_running_loop().time() + seconds)


async def _error_text(response: httpx2.Response) -> str:
    """Returns what arrives of an error's body. If it breaks off, the status still says what went wrong."""
    received = bytearray()
    chunks: Any = response.aiter_bytes()
    with suppress(httpx2.HTTPError):
        async with aclosing(chunks):
            async for chunk in chunks:
                received += chunk
                if len(received) > _MAX_EVENT_BYTES:
                    break
    return received.decode(errors="replace").strip()


def _unreachable(error: Exception) -> ModelFailure:
    hint = "Check the base URL, and that the server is running."
    cause: BaseException | None = error
    while cause := cause and (cause.__cause__ or cause.__context__):
        if isinstance(cause, ssl.SSLCertVerificationError):
            hint = "Its certificate is not trusted. If a private CA signed it, name that in SSL_CERT_FILE."
    return ModelFailure(observed.FAILURE_KIND_UNREACHABLE, hint=hint)
