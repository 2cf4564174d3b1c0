"""The platform's services, with each one's default ports, Python package and database schema."""

from dataclasses import dataclass

from wakeline import _addresses


@dataclass(frozen=True, slots=True)
class HttpService:
    name: str
    http_port: int

    @property
    def package(self) -> str:
        return f"wakeline_{self.name.replace('-', '_')}"


@dataclass(frozen=True, slots=True)
class Service(HttpService):
    """A service that has its own database schema and a gRPC API. That is every service except the console."""

    grpc_port: int

    @property
    def schema(self) -> str:
        return self.name.replace("-", "_")

    @property
    def address_variable(self) -> str:
        return _addresses.address_variable(self.name)


SESSION_HISTORY = Service(_addresses.SESSION_HISTORY, grpc_port=7401, http_port=7411)
TRAJECTORY = Service(_addresses.TRAJECTORY, grpc_port=7402, http_port=7412)
GITHUB_PUBLISHER = Service(_addresses.GITHUB_PUBLISHER, grpc_port=7403, http_port=7413)
RUNTIME = Service(_addresses.RUNTIME, grpc_port=7404, http_port=7414)
CONSOLE = HttpService("console", http_port=7415)

SERVICES = {service.name: service for service in (SESSION_HISTORY, TRAJECTORY, GITHUB_PUBLISHER, RUNTIME)}
EVERY_SERVICE: dict[str, HttpService] = {**SERVICES, CONSOLE.name: CONSOLE}

# A key in the `_meta` of a failed publisher tool result. Its value is the seconds after which the caller can retry,
# without showing the failure to the model.
TOOL_RETRY_AFTER = "wakeline/retry-after"
