"""A gRPC server with health checks and reflection."""

from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from wakeline_chassis.call_admission import Admission
from wakeline_chassis.errors import StartupError
from wakeline_chassis.identity.caller import Role
from wakeline_chassis.rpc.interceptor import Authenticate, Interceptor, RequestReader
from wakeline_chassis.rpc.stream_time_limits import Streams
from wakeline_chassis.settings import Address, ServiceSettings
from wakeline_chassis.tls import Certificate

DEFAULT_MAX_REQUEST_BYTES = 4 * 2**20


class GrpcServer:
    def __init__(self, settings: ServiceSettings, max_request_bytes: int) -> None:
        self._settings = settings
        certificate = Certificate.of(settings)
        self._credentials = certificate.for_grpc() if certificate else None
        self._names = [""]
        self._reader, self._streams = RequestReader(), Streams()
        self._health = health.aio.HealthServicer()
        self._server = grpc.aio.server(
            options=[
                ("grpc.max_receive_message_length", max_request_bytes),
                # BDP probing would widen every stream's window to megabytes, which a queued request would fill.
                ("grpc.http2.bdp_probe", 0),
                ("grpc.keepalive_time_ms", 60_000),
                ("grpc.keepalive_timeout_ms", 20_000),
                ("grpc.keepalive_permit_without_calls", 1),
                ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
                ("grpc.max_connection_age_ms", settings.max_connection_age_seconds * 1000),
                # With the default, two platforms would share a port and each get some of the other's calls.
                ("grpc.so_reuseport", 0),
            ]
        )

    def add(
        self, service: Any, servicer: object, authenticate: Authenticate, admission: Admission, roles: frozenset[Role]
    ) -> None:
        interceptor = Interceptor(authenticate, admission, roles, self._reader, self._streams)
        self._server.add_generic_rpc_handlers([interceptor.handlers(service, servicer)])
        self._names.append(service.full_name)

    async def start(self, address: Address) -> None:
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        reflection.enable_server_reflection(
            [*self._names[1:], health.SERVICE_NAME, reflection.SERVICE_NAME], self._server
        )
        # gRPC reports a port in use with a log line of its own and no cause, so ask the system first.
        address.listen().close()
        try:
            if self._credentials:
                self._server.add_secure_port(str(address), self._credentials)
            else:
                self._server.add_insecure_port(str(address))
        except (RuntimeError, OSError):
            raise StartupError(f"Cannot serve gRPC on {address}. Check the port and the TLS files.") from None
        for name in self._names:
            await self._health.set(name, health_pb2.HealthCheckResponse.SERVING)
        await self._server.start()

    async def stop(self) -> None:
        await self._health.enter_graceful_shutdown()
        self._streams.stop_following()
        await self._server.stop(self._settings.drain_seconds)
