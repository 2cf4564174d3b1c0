"""Other languages get the service config that the Python client uses."""

import json

from tests.client.build_wheel import ROOT
from wakeline._channels import SERVICE_CONFIG


def test_the_shipped_service_config_is_the_clients():
    assert json.loads((ROOT / "protos" / "service_config.json").read_bytes()) == SERVICE_CONFIG
