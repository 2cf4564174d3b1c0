"""Converts attachments to message parts, and rejects those that the model cannot be sent."""

import json
from collections.abc import Sequence

from wakeline._entry_text_and_media import media_from_url
from wakeline.history.v1.entry_pb2 import ENTRY_KIND_USER, Entry, Media, Part
from wakeline_chassis.entry_validation import faults
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.text_decoding import NotText, decode_text
from wakeline_runtime import prompts
from wakeline_runtime.config.agents_schema import Api, Profile
from wakeline_runtime.models.token_estimator import TokenEstimator

_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_PDF = "application/pdf"
# Session history renders no more text than this from one entry.
_MAX_TEXT_BYTES = 8 * 2**20
# The tools' definitions are not known until the turn begins, so this share of the context is left for them.
_SHARE_FOR_TOOLS = 0.1


def to_part(media: Media) -> Part:
    """Converts an attachment to a part. Text is detected by content, since `main.ts` is often typed as a video."""
    inline = _inline(media)
    if inline.url or inline.media_type in (*_IMAGE_TYPES, _PDF):
        return Part(media=media)
    try:
        return Part(text=f"Attached as {name_of(media)}:\n{decode_text(inline.data, keep_line_ends=True)}")
    except NotText:
        return Part(media=media)


def name_of(media: Media) -> str:
    return media.file_name or "attachment"


def check_well_formed(attachments: Sequence[Media], field: str) -> None:
    """Rejects malformed attachments at once. Session history would reject them only when the turn starts."""
    for index, media in enumerate(attachments):
        for _, problem in faults(Entry(kind=ENTRY_KIND_USER, parts=[Part(media=media)])):
            raise InvalidArgument({f"{field}[{index}]": problem})


def check_sendable(
    prompt: str, attachments: Sequence[Media], field: str, profile: Profile, api: Api, input_tokens: int
) -> None:
    """Raises `InvalidArgument` for the first attachment that the built-in agent cannot send to its model whole."""
    context_bytes = min(int(TokenEstimator(input_tokens).max_request_bytes * (1 - _SHARE_FOR_TOOLS)), _MAX_TEXT_BYTES)
    room = context_bytes - _json_bytes(prompts.instructions(profile, prompts.GENERAL).text) - _json_bytes(prompt)
    for index, media in enumerate(attachments):
        part = to_part(media)
        size = _json_bytes(part.text)
        if part.HasField("media"):
            problem = _media_problem(_inline(media), api)
        elif size > room:
            problem = (
                f"has {size:,} bytes of text, and the model's context has room for {max(room, 0):,} more."
                " Attach less, or put the file in the agent's workspace"
            )
        else:
            problem, room = None, room - size
        if problem:
            raise InvalidArgument({f"{field}[{index}]": f"({name_of(media)}) {problem}"})


def _media_problem(media: Media, api: Api) -> str | None:
    if not media.url:
        if media.media_type not in (*_IMAGE_TYPES, _PDF):
            return f"{NotText()}, nor a PNG, JPEG, GIF, WebP or PDF. Save it as UTF-8 text or as a PDF"
        return None if media.data else "is empty"
    # A URL without a type is an image. Chat Completions takes a PDF only as data.
    by_url = ("", *_IMAGE_TYPES) if api == "chat_completions" else ("", *_IMAGE_TYPES, _PDF)
    if media.media_type not in by_url or not media.url.lower().startswith(("http://", "https://")):
        return "is a URL that the model's provider does not load. Attach the file's data"
    return None


def _inline(media: Media) -> Media:
    """Decodes media that is a `data:` URL into bytes, and returns other media unchanged."""
    return (media.url.startswith("data:") and media_from_url(media.url)) or media


def _json_bytes(text: str) -> int:
    return len(json.dumps(text, ensure_ascii=False).encode())
