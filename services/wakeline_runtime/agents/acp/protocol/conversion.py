"""Converts between ACP messages and the runtime's own types, and truncates oversized values from the agent."""

import base64
import json
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar
from urllib.parse import quote

import pydantic
from acp import WIRE_VALIDATION_CONTEXT, schema

from wakeline._ids_and_utf8 import cut, encodable
from wakeline.history.v1.entry_pb2 import Media, Part
from wakeline.type.v1.usage_pb2 import TokenCount, Usage
from wakeline_runtime.agents.acp.protocol.transport import protocol_error
from wakeline_runtime.agents.acp.update_types import TextChunk, ToolCallReport, Update, output_limit_exceeded
from wakeline_runtime.errors import TurnFailed
from wakeline_runtime.models.model_failure import MAX_REPORTED_TOKENS

M = TypeVar("M", bound=pydantic.BaseModel)
Block = (
    schema.TextContentBlock
    | schema.ImageContentBlock
    | schema.AudioContentBlock
    | schema.ResourceContentBlock
    | schema.EmbeddedResourceContentBlock
)

_MAX_ID_CHARS = 1024
_MAX_TEXT_BYTES = 2**20
# The size limit of a title or a path.
_MAX_LINE_BYTES = 4096
_MAX_PATHS = 1000


def parse(model: type[M], message: object, what: str) -> M:
    """Validates an ACP message. An invalid optional field, such as a newer tool kind, is treated as absent."""
    try:
        return model.model_validate(message, context=WIRE_VALIDATION_CONTEXT)
    except pydantic.ValidationError:
        raise protocol_error(f"sent {what} that the protocol does not allow") from None


def parse_update(update: dict[str, Any], workspace: Path) -> Update | None:
    """Converts an ACP session update. Returns None for unrecorded kinds, such as plans and echoed user messages."""
    match kind := update.get("sessionUpdate"):
        case "agent_message_chunk" | "agent_thought_chunk":
            chunk = parse(schema.ContentChunk, update, "a chunk of text")
            return TextChunk(_text(chunk.content), kind == "agent_thought_chunk", chunk.message_id)
        case "tool_call" | "tool_call_update":
            call = parse(schema.ToolCallUpdate, update, "a tool call")
            return parse_tool_call(call, workspace, is_new=kind == "tool_call")
        case "token_usage":
            return usage_of(update)
    return None


def parse_tool_call(call: schema.ToolCallUpdate, workspace: Path, *, is_new: bool = False) -> ToolCallReport:
    if len(call.tool_call_id) > _MAX_ID_CHARS:
        raise output_limit_exceeded(f"{_MAX_ID_CHARS} characters for a tool call's id")
    content, locations = call.content, call.locations
    diffs = [item.path for item in content or () if isinstance(item, schema.FileEditToolCallContent)]
    return ToolCallReport(
        call.tool_call_id,
        is_new,
        label=_line(call.name or call.title or "") or None,
        title=_line(call.title or "") or None,
        kind=call.kind,
        status=call.status,
        raw_input=None if call.raw_input is None else _arguments(call.raw_input),
        raw_output=None if call.raw_output is None else _bounded(_as_text(call.raw_output)),
        content=None if content is None else _bounded("\n".join(map(_content, content))),
        diff_paths=None if content is None else _paths(diffs, workspace),
        locations=None if locations is None else _paths((each.path for each in locations), workspace),
    )


def usage_of(message: object) -> Usage:
    """Reads token usage from a `token_usage` update, or from a prompt response, where older agents report it.

    The result is never marked complete, because an agent may not report every request. All zeros means "not counted".
    Usage is a draft part of ACP, so an unexpected format gives unknown usage and does not fail the turn.
    """
    try:
        reported = schema.TokenUsage.model_validate(message, context=WIRE_VALIDATION_CONTEXT).usage
    except pydantic.ValidationError:
        return Usage()
    counted = (reported.input_tokens or 0) + (reported.output_tokens or 0)
    if not 0 < counted <= MAX_REPORTED_TOKENS:
        return Usage()
    has_both = None not in (reported.input_tokens, reported.output_tokens)
    cache = {"cached": reported.cached_read_tokens, "cache_write": reported.cached_write_tokens}
    counts: dict[str, int] = {}
    for name, count, parts in (
        ("input", reported.input_tokens, cache),
        ("output", reported.output_tokens, {"reasoning": reported.thought_tokens}),
    ):
        if count is None:
            continue
        known = {part: tokens for part, tokens in parts.items() if tokens is not None and tokens <= MAX_REPORTED_TOKENS}
        # Some agents exclude cached and reasoning tokens from input and output. The total reveals which kind this is.
        if has_both and counted + (apart := sum(known.values())) <= reported.total_tokens:
            count += apart
            counted += apart
        counts |= {name: count, **known}
    return Usage(**{name: TokenCount(value=count, known=True) for name, count in counts.items()})  # type: ignore[arg-type]


def choose_option(options: Sequence[schema.PermissionOption], *, allow: bool) -> str | None:
    """Returns the id of the permission option to select. Prefers "once": after "always" the agent stops asking."""
    kinds = ("allow_once", "allow_always") if allow else ("reject_once", "reject_always")
    return next((option.option_id for kind in kinds for option in options if option.kind == kind), None)


def to_block(part: Part, capabilities: schema.PromptCapabilities) -> Block:
    if part.HasField("media"):
        return _attachment(part.media, capabilities)
    return schema.TextContentBlock(text=part.text)


def _attachment(media: Media, capabilities: schema.PromptCapabilities) -> Block:
    name, kind = media.file_name or "attachment", media.media_type
    if media.url:
        return schema.ResourceContentBlock(name=name, uri=media.url, mime_type=kind or None)
    data = base64.b64encode(media.data).decode()
    if kind.startswith("image/") and capabilities.image:
        return schema.ImageContentBlock(data=data, mime_type=kind)
    if kind.startswith("audio/") and capabilities.audio:
        return schema.AudioContentBlock(data=data, mime_type=kind)
    if capabilities.embedded_context and not kind.startswith(("image/", "audio/")):
        blob = schema.BlobResourceContents(blob=data, mime_type=kind, uri=f"attachment:{quote(name)}")
        return schema.EmbeddedResourceContentBlock(resource=blob)
    message = f"The agent does not take files such as {_line(name)} ({kind}), so the prompt was not sent."
    raise TurnFailed("AGENT_ATTACHMENT_UNSUPPORTED", f"{message} Attach it as text, or choose another profile.")


def _text(block: Block) -> str:
    match block:
        case schema.TextContentBlock(text=text):
            return text
        case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents(text=text)):
            return text
        case schema.ResourceContentBlock(uri=uri):
            return uri
    return f"[Content of the kind {block.type} was left out.]"


def _content(item: Any) -> str:
    match item:
        case schema.ContentToolCallContent(content=block):
            return _text(block)
        case schema.FileEditToolCallContent(path=path, old_text=None, new_text=new):
            return f"Wrote {path}:\n{new}"
        case schema.FileEditToolCallContent(path=path, old_text=old, new_text=new):
            return f"In {path}, replaced:\n{old}\nwith:\n{new}"
    return f"[Content of the kind {item.type} was left out.]"


def _arguments(raw: object) -> str:
    """Serializes tool arguments as a JSON object, as providers require. Other or oversized values are wrapped."""
    try:
        text = encodable(
            json.dumps(raw if isinstance(raw, dict) else {"input": raw}, ensure_ascii=False, allow_nan=False)
        )
    except (ValueError, RecursionError):
        return json.dumps({"unreadable": True})
    if len(text.encode()) <= _MAX_TEXT_BYTES:
        return text
    return json.dumps({"cut": cut(text, _MAX_TEXT_BYTES // 2)}, ensure_ascii=False)


def _as_text(raw: object) -> str:
    return raw if isinstance(raw, str) else json.dumps(raw, ensure_ascii=False)


def _bounded(text: str) -> str:
    whole = encodable(text)
    kept = cut(whole, _MAX_TEXT_BYTES)
    return kept if len(kept) == len(whole) else f"{kept}\n[The rest was cut.]"


def _line(text: str) -> str:
    return cut(encodable(text), _MAX_LINE_BYTES)


def _paths(paths: Iterable[str], workspace: Path) -> tuple[str, ...]:
    """Makes the paths relative to the workspace, to match the traces of the built-in agent's tools."""
    kept = [PurePosixPath(_line(path)) for path in list(paths)[:_MAX_PATHS]]
    return tuple(str(path.relative_to(workspace) if path.is_relative_to(workspace) else path) for path in kept)
