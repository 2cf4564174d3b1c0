"""The MCP endpoint, which offers the run-token RPCs as tools. It is stateless, so any replica can serve a call."""

import json
from contextlib import AbstractAsyncContextManager, ExitStack
from typing import Any

import mcp_types
from google.protobuf import message_factory
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import Message, Receive, Scope, Send

from wakeline.publisher.v1.service_pb2 import ReadPullRequestResponse, SubmitReviewRequest
from wakeline_chassis.call_admission import Admission
from wakeline_chassis.errors import DomainError, InvalidArgument
from wakeline_chassis.http_server import error_body, error_response, read_body
from wakeline_chassis.parse_limits import check_json
from wakeline_chassis.proto_validation import validate
from wakeline_chassis.retry import OUTAGE_ERRORS
from wakeline_chassis.rpc.authorization import Access
from wakeline_chassis.services import TOOL_RETRY_AFTER
from wakeline_chassis.telemetry.calls import instrument_call
from wakeline_chassis.tool_argument_repair import decode_strings
from wakeline_github_publisher.api import model_habits, tool_json, tool_text
from wakeline_github_publisher.api.authentication import Authentication
from wakeline_github_publisher.api.servicer import SERVICE, PublisherServicer
from wakeline_github_publisher.api.tool_descriptions import DESCRIPTIONS, FIELD_NOTES
from wakeline_github_publisher.tools import file_paging
from wakeline_github_publisher.tools.authorizer import ToolAuthorizer

PATH = "/mcp"

_MAX_REQUEST_BYTES = 8 * 2**20
_CALLER = "wakeline.caller"
_METHODS = {tool: SERVICE.methods_by_name[method] for tool, (method, _) in DESCRIPTIONS.items()}
_TOOLS = [
    mcp_types.Tool(
        name=name,
        description=DESCRIPTIONS[name].text,
        input_schema=tool_json.schema(method.input_type, FIELD_NOTES),
        annotations=mcp_types.ToolAnnotations(
            read_only_hint=Access.declared_by(method).is_read, destructive_hint=False, idempotent_hint=True
        ),
    )
    for name, method in _METHODS.items()
]
_SCHEMAS = {tool.name: tool.input_schema for tool in _TOOLS}


class McpEndpoint:
    def __init__(
        self,
        servicer: PublisherServicer,
        authorizer: ToolAuthorizer,
        authentication: Authentication,
        admission: Admission,
    ) -> None:
        self._servicer = servicer
        self._authorizer = authorizer
        self._authentication = authentication
        self._admission = admission
        self._manager = StreamableHTTPSessionManager(
            Server(
                "wakeline-github-publisher",
                # Without this callback, the SDK would list the tools, with a database query, before every call.
                get_tool_input_schema=_SCHEMAS.get,
                on_list_tools=self._list_tools,
                on_call_tool=self._call_tool,
            ),
            json_response=True,
            stateless=True,
            max_request_body_size=_MAX_REQUEST_BYTES,
        )

    def running(self) -> AbstractAsyncContextManager[None]:
        return self._manager.run()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with ExitStack() as admitted:
            try:
                with instrument_call("mcp", Headers(scope=scope)):
                    caller = await self._authentication.run_caller(Headers(scope=scope))
                    hold = admitted.enter_context(self._admission.admit(caller.tenant))
                    body = await read_body(Request(scope, receive), _MAX_REQUEST_BYTES, on_chunk=hold)
                    check_json(body)
            except DomainError as error:
                await error_response(error)(scope, receive, send)
                return
            await self._manager.handle_request({**scope, _CALLER: caller}, _replay_body(body, receive), send)

    async def _list_tools(self, context: ServerRequestContext[Any, Any], _: object) -> mcp_types.ListToolsResult:
        http: Any = context.request
        with instrument_call("mcp.list_tools", {}):
            allowed_tools = await self._authorizer.allowed_tools(http.scope[_CALLER])
        return mcp_types.ListToolsResult(tools=[tool for tool in _TOOLS if tool.name in allowed_tools])

    async def _call_tool(
        self, context: ServerRequestContext[Any, Any], call: mcp_types.CallToolRequestParams
    ) -> mcp_types.CallToolResult:
        http: Any = context.request
        try:
            if call.name not in _METHODS:
                raise InvalidArgument({"name": f"must be one of {', '.join(_METHODS)}"})
            method = _METHODS[call.name]
            with instrument_call(f"mcp.{call.name}", {}):
                request = message_factory.GetMessageClass(method.input_type)()
                tool_json.parse(arguments := decode_strings(call.arguments or {}, _SCHEMAS[call.name]), request)
                if isinstance(request, SubmitReviewRequest):
                    model_habits.interpret(request, arguments)
                validate(request)
                response = await getattr(self._servicer, method.name)(request, http.scope[_CALLER])
            text = tool_text.render(request, response) if http.query_params.get("results") == "text" else None
            if isinstance(response, ReadPullRequestResponse):
                file_paging.drop_huge_patches(response.files)
            return _result(text or tool_json.dump(response))
        except DomainError as error:
            meta = {TOOL_RETRY_AFTER: getattr(error, "retry_after", 0)} if isinstance(error, OUTAGE_ERRORS) else None
            return _result(error_body(error), is_error=True, _meta=meta)


def _replay_body(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


def _result(content: str | dict[str, Any], **fields: Any) -> mcp_types.CallToolResult:
    text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
    return mcp_types.CallToolResult(content=[mcp_types.TextContent(type="text", text=text)], **fields)
