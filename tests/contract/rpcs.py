"""Every RPC that the protos declare, on every service that serves it, with its sample."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from google.protobuf import descriptor_pb2, message_factory
from grpc import StatusCode

from wakeline.type.v1 import options_pb2

PROTOS = Path(__file__).parents[2] / "protos"


@dataclass(frozen=True)
class Sample:
    """A valid request about the rows of the world's author, and how each caller fares with it."""

    request: Callable
    # What the answer holds for the rows' owner, and for no outsider.
    shows: Callable = lambda world: None
    owner: StatusCode = StatusCode.OK
    other_tenant: StatusCode = StatusCode.NOT_FOUND
    # Only for a method that members may call, or that takes a run token.
    other_member: StatusCode = StatusCode.NOT_FOUND
    # Only for a request without a required field.
    empty: StatusCode = StatusCode.OK


def listing(request, shows):
    return Sample(request, shows, other_tenant=StatusCode.OK, other_member=StatusCode.OK)


@dataclass(frozen=True)
class Rpc:
    server: str
    method: object
    sample: Sample | None

    def __str__(self):
        return f"{self.server}.{self.method.name}"

    @property
    def stub_class(self):
        service = self.method.containing_service
        return getattr(importlib.import_module(_module(service.file.name) + "_grpc"), f"{service.name}Stub")

    @property
    def request_class(self):
        return message_factory.GetMessageClass(self.method.input_type)

    @property
    def roles(self):
        return set(self.method.GetOptions().Extensions[options_pb2.access].roles)

    @property
    def is_read(self):
        return self.method.GetOptions().idempotency_level == descriptor_pb2.MethodOptions.NO_SIDE_EFFECTS

    @property
    def required_fields(self):
        fields = self.method.input_type.fields
        return {field.name for field in fields if field.GetOptions().Extensions[options_pb2.rules].required}


def declared_services():
    files = (importlib.import_module(_module(path.relative_to(PROTOS).as_posix())) for path in PROTOS.rglob("*.proto"))
    services = (service for file in files for service in file.DESCRIPTOR.services_by_name.values())
    return sorted(services, key=lambda service: service.full_name)


def sample_modules():
    """By gRPC service. Each has `SERVICE`, its `SERVERS`, `SAMPLES` by method, and perhaps `seed(world)`."""
    found = pkgutil.iter_modules([str(Path(__file__).with_name("samples"))], "tests.contract.samples.")
    return {module.SERVICE: module for module in (importlib.import_module(info.name) for info in found)}


def all_rpcs():
    modules = sample_modules()
    return [
        Rpc(server, method, module and module.SAMPLES.get(method.name))
        for service in declared_services()
        for module in [modules.get(service.full_name)]
        for server in (module.SERVERS if module else ["nowhere"])
        for method in service.methods
    ]


def _module(proto_path):
    return proto_path.removesuffix(".proto").replace("/", ".") + "_pb2"
