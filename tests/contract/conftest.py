"""Points pytest-grpc's channel and stub at the real services, and gives them rows to guard."""

from types import SimpleNamespace

import pytest

from tests.contract.rpcs import all_rpcs, sample_modules
from tests.support.tenant import Tenant


@pytest.fixture(scope="module", params=all_rpcs(), ids=str)
def rpc(request):
    assert request.param.sample, f"{request.param.method.full_name} needs a sample in tests/contract/samples"
    return request.param


@pytest.fixture(scope="module")
def grpc_server(platform):
    """The plugin's own server is synchronous, and would not be the one that ships."""
    return platform


@pytest.fixture(scope="module")
def grpc_addr(platform, rpc):
    return platform.status().services[rpc.server].grpc


@pytest.fixture(scope="module")
def grpc_stub_cls(rpc):
    return rpc.stub_class


@pytest.fixture(scope="session")
def world(platform, shared_sandbox):
    """A tenant whose author has had a pull request reviewed, and a stranger. Sample modules add to it."""
    with Tenant(platform, shared_sandbox) as tenant, Tenant(platform, shared_sandbox) as stranger:
        pull = tenant.connect().open()
        task = tenant.completed(pull)
        world = SimpleNamespace(tenant=tenant, stranger=stranger, pull=pull, task=task, run=tenant.run(task))
        for module in sample_modules().values():
            getattr(module, "seed", lambda world: None)(world)
        yield world
