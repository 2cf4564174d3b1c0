from concurrent.futures import ThreadPoolExecutor

import grpc
from opentelemetry.sdk.trace import TracerProvider

import wakeline
from wakeline.history.v1.service_pb2 import GetSessionRequest


def test_a_call_carries_the_current_trace_of_a_program_that_uses_opentelemetry():
    received = {}

    def get_session(_request, context):
        received.update(context.invocation_metadata())
        return b""

    methods = {"GetSession": grpc.unary_unary_rpc_method_handler(get_session)}
    handler = grpc.method_handlers_generic_handler("wakeline.history.v1.SessionHistoryService", methods)
    with ThreadPoolExecutor(1) as pool:
        server = grpc.server(pool, [handler])
        addresses = {"session-history": f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"}
        server.start()
        try:
            with (
                wakeline.Client(addresses=addresses, token="made-up") as client,
                TracerProvider().get_tracer("test").start_as_current_span("caller") as span,
            ):
                client.history.GetSession(GetSessionRequest(session_id="s"))
        finally:
            server.stop(None).wait()
    assert f"-{span.context.trace_id:032x}-{span.context.span_id:016x}-" in received["traceparent"]
