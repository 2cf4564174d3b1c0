"""Sends a turn's requests to its model, and adjusts them after a rejection that names a fixable cause."""

from collections.abc import Sequence
from dataclasses import replace

from wakeline.trajectory.v1 import observation_pb2 as observed
from wakeline.type.v1.usage_pb2 import Usage
from wakeline_runtime import prompts
from wakeline_runtime.agents.builtin.model_call import ModelCall
from wakeline_runtime.agents.builtin.provider_backend import Backend
from wakeline_runtime.agents.builtin.request_builder import Request, RequestBuilder
from wakeline_runtime.agents.builtin.tool_selection import ToolSelector
from wakeline_runtime.agents.builtin.truncation_detection import TruncationDetector
from wakeline_runtime.agents.builtin.usage_limits import Limits
from wakeline_runtime.config.agents_schema import Agents
from wakeline_runtime.errors import TurnFailed
from wakeline_runtime.models.call_types import Reply
from wakeline_runtime.models.dialects import MAX_TOOLS
from wakeline_runtime.models.model_failure import Cause, ModelFailure
from wakeline_runtime.tools.interface import ToolSpec
from wakeline_runtime.transcript import entries
from wakeline_runtime.turn.context import TurnContext

# The most consecutive context overflows. Each shrinks the next request by a third.
_MAX_OVERFLOWS = 4


class ModelClient:
    def __init__(self, turn: TurnContext, agents: Agents, backend: Backend) -> None:
        self._transcript = turn.transcript
        self._state = turn.state
        self._store = turn.store
        self._backend = backend
        self.builder = RequestBuilder(turn.transcript, backend.settings_for(turn.state.run))
        self.limits = Limits(turn.store, agents, turn.profile)
        self._selector = ToolSelector(turn.state, turn.toolbox)
        self._truncation = TruncationDetector()
        self._overflows = 0

    def select_tools(self, tools: Sequence[ToolSpec]) -> list[ToolSpec]:
        return self._selector.choose(tools, MAX_TOOLS[self.builder.settings.api])

    async def ask(self, request: Request, stage: str, prompt: prompts.Prompt | None) -> tuple[ModelCall, Reply]:
        """Calls the model, and returns the call, which the caller must `finish`, and its reply.

        Raises `ModelFailure` if there is no reply, and `TurnFailed` if the reply must not be used.
        """
        # A concurrent child run may have made the last allowed call while this request was built.
        self.limits.check_profile()
        call, estimator = ModelCall(self._store, self._backend, stage, prompt), self.builder.estimator
        sent = estimator.tokens(request.size.text_bytes)
        self.builder.save_snapshot(call.call_id, request)
        try:
            reply = await call.make(request.options.api, request.body)
        except ModelFailure as failure:
            if failure.cause is Cause.REQUEST_TOO_LARGE:
                estimator.record_overflow(request.size)
            raise
        finally:
            # Count failed attempts too, or a tenant could exceed its budget by stopping each call just before its end.
            for received_chars in call.lost:
                self.limits.count(Usage(), estimate=(sent, estimator.tokens(received_chars)))
        written = estimator.tokens(sum(entry.ByteSize() for entry in reply.entries))
        self.limits.count(reply.usage, estimate=(sent, written), service_tier=reply.service_tier)
        self._backend.remember(self._state.run, self.builder.settings)
        self._overflows = 0
        await self._check_usable(call, request, reply, estimated_tokens=sent)
        if reply.usage.input.known:
            estimator.calibrate(request.size, reply.usage.input.value)
        # llama.cpp's Responses API calls a reply completed even if it stopped at the limit.
        is_at_limit = reply.usage.output.value == request.options.max_output_tokens
        return call, replace(reply, is_cut_off=reply.is_cut_off or is_at_limit)

    async def adapt_to(self, failure: ModelFailure) -> None:
        """Adjusts the next request to avoid this failure. Raises `TurnFailed` if nothing is left to try."""
        builder, run = self.builder, self._state.run
        match failure.cause:
            case Cause.REQUEST_TOO_LARGE if self._overflows < _MAX_OVERFLOWS:
                self._overflows += 1
            case Cause.REASONING_REFUSED if builder.sends_reasoning:
                builder.sends_reasoning = False
            case Cause.TOOL_REFUSED:
                refusal = await self._backend.turn_failure(run, failure)
                if not self._selector.withdraw(failure.detail, refusal.message):
                    raise refusal from None
            case _ if settings := builder.settings.after_rejection(failure, effort=run.effort):
                builder.settings = settings
            case _:
                raise await self._backend.turn_failure(run, failure) from None

    async def _check_usable(self, call: ModelCall, request: Request, reply: Reply, *, estimated_tokens: int) -> None:
        """Fails the turn if the model refused or its server truncated the prompt.

        Such a reply never reaches the session, so no replica runs its tool calls, even after a crash.
        """
        model, last_sent = self._backend.name(self._state.run), self._transcript.so_far.last_entry_id
        if reply.refusal is not None:
            call.finish((), last_sent=last_sent, failure_kind=observed.FAILURE_KIND_REJECTED)
            quotation = await self._backend.quote(reply.refusal or entries.assistant_text(reply.entries))
            sentences = [
                f"{model} refused to answer, or its content filter did.",
                quotation,
                "Another model may answer.",
            ]
            raise TurnFailed("MODEL_REFUSED", " ".join(filter(None, sentences)))
        if self._truncation.was_truncated(request.body, reply.usage):
            call.finish((), last_sent=last_sent, failure_kind=observed.FAILURE_KIND_OTHER)
            raise TurnFailed(
                "MODEL_PROMPT_CUT",
                f"{model} read only {reply.usage.input.value:,} tokens of a prompt of about {estimated_tokens:,},"
                " so its server dropped the rest. Start the server with a larger context, such as with"
                " OLLAMA_CONTEXT_LENGTH, and set context_tokens to that.",
            )
