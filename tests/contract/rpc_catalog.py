"""Lists every declared RPC on every service that serves it, with the sample request that tests it."""

import copy
import importlib
import pkgutil
import uuid
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest
from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import Message
from grpc import StatusCode

from tests.contract import proto_declarations
from tests.support.tenant import Tenant
from wakeline.type.v1 import options_pb2


@dataclass(frozen=True)
class Write:
    """Describes how a write RPC behaves when it is repeated, which the protos do not declare."""

    # Changes a request's content in place, keeping its id. Only a request that holds nothing but ids may omit this.
    other: Callable | None = None
    # The status for that changed request. It is OK if the write sets a value, or if the first write wins.
    conflict: StatusCode = StatusCode.ALREADY_EXISTS
    # The path of the caller-chosen id. A new value there makes a new write.
    new_id: str = ""
    # The fields that identify the write or are its preconditions, and so are not its content.
    not_content: tuple = ()
    # The paths in the response that change on each repeat.
    varies: tuple = ()
    # The tables that log each call, repeat or not.
    logged_in: tuple = ()
    # Some values would block the tenant's later calls, so fuzzing uses a throwaway tenant.
    can_block_tenant: bool = False

    def renewed(self, request, unless_changed_from=None):
        if not self.new_id or (unless_changed_from and self._id(request) != self._id(unless_changed_from)):
            return request
        request = copy.deepcopy(request)
        setattr(*self._place(request), uuid.uuid4().hex)
        return request

    def _id(self, request):
        return getattr(*self._place(request))

    def _place(self, message):
        *lists, name = self.new_id.split(".")
        for each in lists:
            message = getattr(message, each)
            message = message if isinstance(message, Message) else message[0]
        return message, name


def setting(**fields):
    """Returns a function that sets these fields on a request, for use as `Write.other`."""
    return lambda request: request.MergeFrom(type(request)(**fields))


@dataclass(frozen=True)
class Sample:
    """A valid request about the seeded author's data, and the status that each kind of caller should get for it."""

    request: Callable
    # Returns text that the response must contain for the data's owner, and must not contain for anyone else.
    shows: Callable = lambda world: None
    owner: StatusCode = StatusCode.OK
    other_tenant: StatusCode = StatusCode.NOT_FOUND
    # Only for a method that members may call, or that takes a run token.
    other_member: StatusCode = StatusCode.NOT_FOUND
    # Only for a request without a required field.
    empty: StatusCode = StatusCode.OK
    write: Write = Write()
    # The stream follows, but for this request it ends by itself.
    ends_soon: bool = False


def listing(request, shows, **more):
    return Sample(request, shows, other_tenant=StatusCode.OK, other_member=StatusCode.OK, **more)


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
        return getattr(
            importlib.import_module(proto_declarations.module_name(service.file.name) + "_grpc"), f"{service.name}Stub"
        )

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


def sample_modules():
    """Returns the sample modules by gRPC service. Each has `SERVICE`, `SERVERS`, `SAMPLES` and perhaps `seed`."""
    found = pkgutil.iter_modules([str(Path(__file__).with_name("samples"))], "tests.contract.samples.")
    return {module.SERVICE: module for module in (importlib.import_module(info.name) for info in found)}


def all_rpcs():
    modules = sample_modules()
    return [
        Rpc(server, method, module and module.SAMPLES.get(method.name))
        for service in proto_declarations.services()
        for module in [modules.get(service.full_name)]
        for server in (module.SERVERS if module else ["nowhere"])
        for method in service.methods
    ]


def only(applies):
    """Parametrizes a test with only the RPCs for which `applies` is true."""
    return pytest.mark.parametrize("rpc", list(filter(applies, all_rpcs())), ids=str, indirect=True, scope="module")


@contextmanager
def seeded_world(platform, sandbox):
    """Seeds a tenant with one reviewed pull request, a second tenant, and whatever the sample modules add."""
    with Tenant(platform, sandbox) as tenant, Tenant(platform, sandbox) as stranger:
        pull = tenant.connect().open()
        task = tenant.completed(pull)
        world = SimpleNamespace(tenant=tenant, stranger=stranger, pull=pull, task=task, run=tenant.run(task))
        for module in sample_modules().values():
            getattr(module, "seed", lambda world: None)(world)
        yield world
