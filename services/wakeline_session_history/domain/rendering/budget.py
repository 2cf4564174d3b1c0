"""Renders as much of a window as its budget holds."""

import bisect
from collections.abc import Sequence
from typing import NamedTuple

from wakeline.history.v1 import rendering_pb2
from wakeline.history.v1.service_pb2 import RenderContextRequest
from wakeline_session_history.domain.errors import BudgetTooSmall
from wakeline_session_history.domain.rendering.anthropic_messages import ANTHROPIC_MESSAGES
from wakeline_session_history.domain.rendering.chat_completions import CHAT_COMPLETIONS
from wakeline_session_history.domain.rendering.conversation import Conversation
from wakeline_session_history.domain.rendering.normalize import Audience, Mending
from wakeline_session_history.domain.rendering.openai_responses import RESPONSES
from wakeline_session_history.domain.rendering.verbatim_json import encode
from wakeline_session_history.domain.rendering.window import Limits, Window

_DIALECTS = {
    rendering_pb2.CONTEXT_FORMAT_CHAT_COMPLETIONS: CHAT_COMPLETIONS,
    rendering_pb2.CONTEXT_FORMAT_RESPONSES: RESPONSES,
    rendering_pb2.CONTEXT_FORMAT_ANTHROPIC_MESSAGES: ANTHROPIC_MESSAGES,
}


class Rendering(NamedTuple):
    json: bytes
    notes: Sequence[rendering_pb2.RenderingNote]
    # If the whole window was rendered, and a rendering of more entries can go on from there.
    mending: Mending | None = None


def fit(window: Window, request: RenderContextRequest, begun: Mending | None = None) -> Rendering:
    """Leaves out the oldest turns first. Only if the latest alone is too large are its texts cut shorter.

    `begun` is from a rendering of the window's beginning, for the same request. It saves work, and changes no byte.
    """
    audience = Audience(_DIALECTS[request.format], request.provider, request.model)
    limits = Limits.of(request)

    def write(conversation: Conversation, mending: Mending) -> Rendering | None:
        notes = mending.notes.copy()
        json = encode(audience.dialect.write(conversation, notes))
        return Rendering(json, notes.in_order()) if len(json) <= limits.total_bytes else None

    def attempt(start: int, within: Limits) -> Rendering | None:
        mending = Mending(window.starting_at(start), audience, within)
        return write(mending.conversation(), mending)

    mending = begun or Mending(window, audience, limits)
    if whole := write(begun.longer_conversation(window) if begun else mending.conversation(), mending):
        return whole._replace(mending=mending) if mending.can_go_on else whole
    starts = window.starts()
    earliest = bisect.bisect_left(starts, True, hi=len(starts) - 1, key=lambda start: bool(attempt(start, limits)))
    within: Limits | None = limits
    while within:
        if rendering := attempt(starts[earliest], within):
            return rendering
        within = within.tightened()
    raise BudgetTooSmall(limits.total_bytes)
