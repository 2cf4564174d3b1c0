"""Assigns a port to each component of the local platform."""

import json

from wakeline_chassis.services import EVERY_SERVICE, SERVICES, HttpService, Service
from wakeline_cli.embedded.rabbitmq import RabbitPorts
from wakeline_cli.host.files import write_private
from wakeline_cli.host.ports import LOOPBACK, PortClaims
from wakeline_cli.local.home import Home

# Not 5432 and 5672: holding those would keep the user's own servers from starting.
_DEFAULT_PORTS = {
    **{f"{name}.grpc": service.grpc_port for name, service in SERVICES.items()},
    **{f"{name}.http": service.http_port for name, service in EVERY_SERVICE.items()},
    "sandbox": 7420,
    "postgres": 7432,
    "rabbitmq": 7472,
    "rabbitmq.distribution": 7473,
    "epmd": 7474,
    "rabbitmq.management": 7475,
}


class Addresses:
    """The platform's ports. It reuses those of the last run, because stored links and connections contain them."""

    def __init__(self, home: Home, claims: PortClaims) -> None:
        try:
            last = json.loads(home.ports.read_bytes())
        except (FileNotFoundError, ValueError):
            last = {}
        kept = {name: last[name] for name in _DEFAULT_PORTS if name in last and claims.try_claim(last[name])}
        self._ports = {name: kept.get(name) or claims.claim(usual) for name, usual in _DEFAULT_PORTS.items()}
        write_private(home.ports, json.dumps(self._ports, indent=2))

        self.postgres_port = self._ports["postgres"]
        self.rabbitmq_ports = RabbitPorts(
            *(self._ports[name] for name in ("rabbitmq", "rabbitmq.distribution", "epmd", "rabbitmq.management"))
        )
        self.sandbox_port = self._ports["sandbox"]
        self.sandbox = f"{LOOPBACK}:{self.sandbox_port}"

    def grpc(self, service: Service) -> str:
        return f"{LOOPBACK}:{self._ports[f'{service.name}.grpc']}"

    def http_port(self, service: HttpService) -> int:
        return self._ports[f"{service.name}.http"]

    def http(self, service: HttpService) -> str:
        return f"{LOOPBACK}:{self.http_port(service)}"
