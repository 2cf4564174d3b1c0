import uuid

import pytest

import wakeline
from wakeline.services import SERVICES
from wakeline.tenants.v1.service_pb2 import GetTenantSettingsRequest, UpdateTenantSettingsRequest


@pytest.mark.parametrize("service", SERVICES)
def test_every_service_enforces_a_tenants_own_rate(platform, service):
    with wakeline.Client(home=platform.home, token=platform.token(tenant=uuid.uuid4().hex)) as client:
        stub = client.tenant_settings(service)
        assert not stub.GetTenantSettings(GetTenantSettingsRequest()).settings.HasField("retention")
        assert stub.UpdateTenantSettings(UpdateTenantSettingsRequest(calls_per_second=1)).settings.etag == "1"
        with pytest.raises(wakeline.ResourceExhausted, match="1 calls a second"):
            [stub.GetTenantSettings(GetTenantSettingsRequest()) for _ in range(50)]
