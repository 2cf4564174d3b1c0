from grpc import StatusCode

from tests.contract.rpc_catalog import Sample, Write, setting
from wakeline.tenants.v1 import service_pb2 as pb
from wakeline_chassis.services import SERVICES

SERVICE = "wakeline.tenants.v1.TenantSettingsService"
SERVERS = list(SERVICES)

# Neither names a row, so another tenant is served its own settings.
SAMPLES = {
    "GetTenantSettings": Sample(lambda world: pb.GetTenantSettingsRequest(), other_tenant=StatusCode.OK),
    "UpdateTenantSettings": Sample(
        lambda world: pb.UpdateTenantSettingsRequest(calls_per_second=1999),
        other_tenant=StatusCode.OK,
        write=Write(setting(calls_per_second=1998, etag="0"), StatusCode.ABORTED, can_block_tenant=True),
    ),
}
