"""Renders as much of a window as its budget holds."""

import bisect
from collections.abc import Sequence
from typing import NamedTuple

from wakeline.history.v1 import rendering_pb2
from wakeline.history.v1.service_pb2 import RenderContextRequest
from wakeline_session_history.domain.errors import BudgetTooSmall
from wakeline_session_history.domain.rendering.anthropic_messages import ANTHROPIC_MESSAGES
from wakeline_session_history.domain.rendering.chat_completions import CHAT_COMPLETIONS
from wakeline_session_history.domain.rendering.conversation import Notes
from wakeline_session_history.domain.rendering.encoding import encode
from wakeline_session_history.domain.rendering.mending import Audience, Mending
from wakeline_session_history.domain.rendering.responses import RESPONSES
from wakeline_session_history.domain.rendering.window import Limits, Window

_DIALECTS = {
    rendering_pb2.CONTEXT_FORMAT_CHAT_COMPLETIONS: CHAT_COMPLETIONS,
    rendering_pb2.CONTEXT_FORMAT_RESPONSES: RESPONSES,
    rendering_pb2.CONTEXT_FORMAT_ANTHROPIC_MESSAGES: ANTHROPIC_MESSAGES,
}


class Rendering(NamedTuple):
    json: bytes
    notes: Sequence[rendering_pb2.RenderingNote]


def fit(window: Window, request: RenderContextRequest) -> Rendering:
    """Leaves out the oldest turns first. Only if the latest alone is too large are its texts cut shorter."""
    audience = Audience(_DIALECTS[request.format], request.provider, request.model)
    limits = Limits.of(request)

    def attempt(start: int, within: Limits) -> Rendering | None:
        notes = Notes()
        conversation = Mending(window.starting_at(start), audience, within, notes).conversation()
        json = encode(audience.dialect.write(conversation, notes)).encode()
        return Rendering(json, notes.in_order()) if len(json) <= within.total_bytes else None

    if whole := attempt(0, limits):
        return whole
    starts = window.starts()
    earliest = bisect.bisect_left(starts, True, hi=len(starts) - 1, key=lambda start: bool(attempt(start, limits)))
    within: Limits | None = limits
    while within:
        if rendering := attempt(starts[earliest], within):
            return rendering
        within = within.tightened()
    raise BudgetTooSmall(limits.total_bytes)
