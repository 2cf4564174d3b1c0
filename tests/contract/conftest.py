"""Points pytest-grpc's channel and stub at the real services, and seeds the data that the tests try to reach."""

import pytest

from tests.contract.call_outcomes import outcome_of
from tests.contract.rpc_catalog import all_rpcs, seeded_world
from tests.support.tenant import AUTHOR
from wakeline.type.v1.options_pb2 import ROLE_MEMBER, ROLE_RUN


@pytest.fixture(scope="module", params=all_rpcs(), ids=str)
def rpc(request):
    assert request.param.sample, f"{request.param.method.full_name} needs a sample in tests/contract/samples"
    return request.param


@pytest.fixture(scope="session")
def status(platform):
    return platform.status()


@pytest.fixture(scope="module")
def grpc_server(platform):
    """Replaces pytest-grpc's own server, which is synchronous and is not the one that ships."""
    return platform


@pytest.fixture(scope="module")
def grpc_addr(status, rpc):
    return status.services[rpc.server].grpc


@pytest.fixture(scope="module")
def grpc_stub_cls(rpc):
    return rpc.stub_class


@pytest.fixture(scope="session")
def world(platform, shared_sandbox):
    with seeded_world(platform, shared_sandbox) as world:
        yield world


@pytest.fixture
def call(grpc_stub, rpc, world):
    def call(token, request=None, **scope):
        metadata = [(f"wakeline-{key}", value) for key, value in scope.items()]
        metadata += [("authorization", f"Bearer {token}")] if token else []
        return outcome_of(grpc_stub, rpc.method, rpc.sample.request(world) if request is None else request, metadata)

    return call


@pytest.fixture
def owner_token(rpc, world):
    if ROLE_RUN in rpc.roles:
        return world.run_tokens["owner"]
    return world.tenant.token(AUTHOR) if ROLE_MEMBER in rpc.roles else world.tenant.token("admin", "operator")
