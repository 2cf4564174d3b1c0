"""Renders as much of a transcript as fits in the request's byte budget."""

import bisect
from collections.abc import Sequence
from typing import NamedTuple

from wakeline.history.v1 import rendering_pb2
from wakeline.history.v1.service_pb2 import RenderContextRequest
from wakeline_session_history.domain.errors import BudgetTooSmall
from wakeline_session_history.domain.rendering.conversation import Conversation
from wakeline_session_history.domain.rendering.normalize import Normalizer, Target
from wakeline_session_history.domain.rendering.provider_formats import ANTHROPIC_MESSAGES, CHAT_COMPLETIONS, RESPONSES
from wakeline_session_history.domain.rendering.transcript_window import Limits, Window
from wakeline_session_history.domain.rendering.verbatim_json import encode

_DIALECTS = {
    rendering_pb2.CONTEXT_FORMAT_CHAT_COMPLETIONS: CHAT_COMPLETIONS,
    rendering_pb2.CONTEXT_FORMAT_RESPONSES: RESPONSES,
    rendering_pb2.CONTEXT_FORMAT_ANTHROPIC_MESSAGES: ANTHROPIC_MESSAGES,
}


class Rendering(NamedTuple):
    json: bytes
    notes: Sequence[rendering_pb2.RenderingNote]
    # Set if the whole window was rendered, and a later rendering with more entries can resume from it.
    normalizer: Normalizer | None = None


def render_to_fit(window: Window, request: RenderContextRequest, previous: Normalizer | None = None) -> Rendering:
    """Renders a window, dropping the oldest turns to fit. Texts are shortened only if the last turn is too large.

    `previous` comes from rendering a prefix of the window for the same request. It saves work and changes no output.
    """
    target = Target(_DIALECTS[request.format], request.provider, request.model)
    limits = Limits.of(request)

    def write(conversation: Conversation, normalizer: Normalizer) -> Rendering | None:
        document, notes = normalizer.writer.write(conversation)
        json = encode(document)
        return Rendering(json, notes.in_order()) if len(json) <= limits.total_bytes else None

    def attempt(start: int, within: Limits) -> Rendering | None:
        normalizer = Normalizer(window.starting_at(start), target, within)
        return write(normalizer.conversation(), normalizer)

    normalizer = previous or Normalizer(window, target, limits)
    if whole := write(previous.resume(window) if previous else normalizer.conversation(), normalizer):
        return whole._replace(normalizer=normalizer) if normalizer.is_resumable else whole
    starts = window.starts()
    earliest = bisect.bisect_left(starts, True, hi=len(starts) - 1, key=lambda start: bool(attempt(start, limits)))
    within: Limits | None = limits
    while within:
        if rendering := attempt(starts[earliest], within):
            return rendering
        within = within.tightened()
    raise BudgetTooSmall(limits.total_bytes)
