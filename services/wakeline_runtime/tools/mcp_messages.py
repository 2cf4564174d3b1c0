"""MCP's tools and results as ours."""

import json

import mcp_types

from wakeline_runtime.tools.interface import ToolResult, ToolSpec

# From a configured server: a line over stdio, or a response over HTTP.
MAX_MESSAGE_BYTES = 16 * 2**20


def spec_of(tool: mcp_types.Tool) -> ToolSpec:
    hints = tool.annotations or mcp_types.ToolAnnotations()
    is_idempotent = bool(hints.idempotent_hint or hints.read_only_hint)
    return ToolSpec(tool.name, tool.description or "", tool.input_schema, is_idempotent)


def result_of(result: mcp_types.CallToolResult) -> ToolResult:
    text = "\n".join(map(_text, result.content))
    if not text and result.structured_content is not None:
        text = json.dumps(result.structured_content, ensure_ascii=False)
    return ToolResult(text, failed=bool(result.is_error))


def _text(block: mcp_types.ContentBlock) -> str:
    match block:
        case mcp_types.TextContent(text=text):
            return text
        case mcp_types.EmbeddedResource(resource=mcp_types.TextResourceContents(text=text)):
            return text
        case mcp_types.ResourceLink(uri=uri):
            return str(uri)
    return f"[Content of the kind {block.type} was left out.]"
