"""Builds model requests from the session to fit the model's context, and saves a snapshot of each."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import wakeline
from wakeline.history.v1.service_pb2 import RenderContextRequest
from wakeline_runtime.errors import TurnFailed
from wakeline_runtime.models.call_types import RequestOptions
from wakeline_runtime.models.incremental_json import IncrementalJson, encode_body
from wakeline_runtime.models.request_bodies import CONTEXT_FORMATS, request_body
from wakeline_runtime.models.settings_negotiation import ModelSettings
from wakeline_runtime.models.token_estimator import Size, TokenEstimator
from wakeline_runtime.store import request_snapshots as stored
from wakeline_runtime.store.queries import snapshots
from wakeline_runtime.store.records import RequestSnapshot
from wakeline_runtime.store.request_snapshots import digest_of, encode_options
from wakeline_runtime.tools.interface import ToolSpec
from wakeline_runtime.turn.transcript_writer import TranscriptWriter

# The least context that must be left for the conversation, after the instructions and the tools.
_LEAST_ROOM_BYTES = 1024
_MAX_RENDERING_BYTES = 32 * 2**20
# Remembering a request takes three times its size for as long as the turn runs.
_MAX_REMEMBERED_BYTES = 4 * 2**20
_INSTRUCTION_ROLES = ("system", "developer")


@dataclass(frozen=True, slots=True)
class Request:
    rendering: RenderContextRequest
    options: RequestOptions
    body: bytes
    size: Size
    # The bytes of the body that come from the request options, and from the session's instructions.
    option_bytes: int
    instruction_bytes: int
    # The rendering left out the oldest entries, because there were too many.
    dropped_oldest: bool


class RequestBuilder:
    def __init__(self, transcript: TranscriptWriter, settings: ModelSettings) -> None:
        self._transcript = transcript
        self.settings = settings
        self.estimator = TokenEstimator(settings.input_tokens)
        # A provider signs reasoning for one set of tools and one account, and rejects it once either has changed.
        self.sends_reasoning = True
        self._saved_options: RequestOptions | None = None
        self._saved_options_digest = b""
        self._json = IncrementalJson()

    def fits(self, request: Request) -> bool:
        return request.size.text_bytes <= self.estimator.max_request_bytes and not request.dropped_oldest

    async def build(
        self,
        tools: Sequence[ToolSpec],
        checkpoint_id: str = "",
        *,
        closing_question: str = "",
        forbids_calls: bool = True,
    ) -> Request:
        """Builds a request with the whole conversation. It extends the previous one, so the prompt cache applies."""
        run, settings = self._transcript.state.run, self.settings
        rendering = RenderContextRequest(
            session_id=self._transcript.session_id,
            format=CONTEXT_FORMATS[settings.api],
            checkpoint_id=checkpoint_id or run.head_checkpoint_id,
            # Reasoning is rendered only for the provider that made it.
            provider=run.provider if self.sends_reasoning else f"{run.provider}/unsealed",
            model=run.model,
            max_result_bytes=self.estimator.result_bytes,
        )
        options = RequestOptions(
            api=settings.api,
            model=run.model,
            tools=tools,
            effort=run.effort,
            max_output_tokens=settings.output_tokens if settings.sends_output_limit else None,
            closing_question=closing_question,
            forbids_calls=forbids_calls,
            workarounds=settings.workarounds,
            shares_first_block=len(self._transcript.so_far.context) > 1,
        )
        request = await self._render(rendering, options)
        fixed = request.option_bytes + request.instruction_bytes
        if fixed + _LEAST_ROOM_BYTES > self.estimator.max_request_bytes:
            raise self._too_small(f"its instructions and tools alone take about {self.estimator.tokens(fixed)}")
        return request

    async def shorten(self, request: Request) -> Request:
        """Rebuilds a request to fit: drops its oldest turns and, if that is not enough, truncates its longest texts."""
        room = self.estimator.max_request_bytes - request.option_bytes
        # Media take little of the context. But if some are left out, text must not fill their bytes.
        for allowance in (request.size.media_bytes, 0):
            rendering = copy.copy(request.rendering)
            rendering.max_bytes = min(room + allowance, _MAX_RENDERING_BYTES)
            try:
                shorter = await self._render(rendering, request.options)
            except wakeline.WakelineError as refusal:
                if refusal.reason != "BUDGET_TOO_SMALL":
                    raise
                raise self._too_small("the latest exchange takes more, however it is cut") from None
            if shorter.size.text_bytes <= self.estimator.max_request_bytes:
                break
        return shorter

    def save_snapshot(self, call_id: str, request: Request) -> None:
        """Saves the snapshot that can rebuild a request, as part of the turn's next commit."""
        store, run = self._transcript.store, self._transcript.state.run
        if request.options != self._saved_options:
            options = encode_options(request.options)
            digest = digest_of(options)
            self._saved_options, self._saved_options_digest = request.options, digest
            store.add_write(lambda tx: stored.save_options(tx, digest, options))
        snapshot = RequestSnapshot(
            run.run_id,
            call_id,
            run.execution_id,
            request.rendering,
            self._saved_options_digest,
            digest_of(request.body),
        )
        store.add_write(lambda tx: snapshots.insert_new(tx, snapshot))

    async def _render(self, rendering: RenderContextRequest, options: RequestOptions) -> Request:
        context = await self._transcript.store.retry_on_outage(lambda: self._transcript.client.render(rendering))
        fields = self._json.decode(context.json)
        body = self._json.encode(request_body(fields, options))
        if len(body) > _MAX_REMEMBERED_BYTES:
            self._json = IncrementalJson()
        return Request(
            rendering,
            options,
            body,
            Size.of(body),
            option_bytes=max(0, len(body) - len(context.json.encode())),
            instruction_bytes=len(encode_body({"instructions": _instructions(fields)})),
            dropped_oldest=any(note.reason == "OVER_BUDGET" for note in context.notes),
        )

    def _too_small(self, why: str) -> TurnFailed:
        room = self.estimator.tokens(self.estimator.max_request_bytes)
        return TurnFailed("CONTEXT_TOO_SMALL", f"The model has room for about {room} tokens of input, and {why}.")


def _instructions(context: Mapping[str, Any]) -> list[Any]:
    items = context.get("messages") or context.get("input") or []
    return [context.get("system"), *(item for item in items if item.get("role") in _INSTRUCTION_ROLES)]
