"""Every declared RPC has a sample, and each server serves exactly the services that are tested on it."""

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from tests.contract.rpc_catalog import all_rpcs, sample_modules
from wakeline_chassis.services import SERVICES


def test_every_declared_rpc_has_a_sample_and_no_sample_is_stale():
    rpcs = all_rpcs()
    assert [rpc.method.full_name for rpc in rpcs if rpc.sample is None] == []
    sampled = {f"{service}.{name}" for service, module in sample_modules().items() for name in module.SAMPLES}
    assert sampled == {rpc.method.full_name for rpc in rpcs}


@pytest.mark.parametrize("server", SERVICES)
def test_a_server_reflects_and_reports_the_health_of_exactly_the_services_tested_on_it(platform, server):
    tested = {rpc.method.containing_service.full_name for rpc in all_rpcs() if rpc.server == server}
    with grpc.insecure_channel(platform.status().services[server].grpc) as channel:
        reflection = ProtoReflectionDescriptorDatabase(channel)
        assert {name for name in reflection.get_services() if name.startswith("wakeline.")} == tested
        for name in tested:
            assert reflection.FindFileContainingSymbol(name).service
            health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=name))
            assert health.status == health_pb2.HealthCheckResponse.SERVING
