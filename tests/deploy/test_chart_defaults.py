"""The chart's defaults agree with the services' own."""

from pathlib import Path

import yaml

from wakeline_runtime.config.agents_schema import Confinement

VALUES = Path(__file__).parents[2] / "deploy" / "helm" / "wakeline" / "values.yaml"


def test_the_runtimes_container_holds_a_full_replica_and_a_command_at_its_limit():
    values = yaml.safe_load(VALUES.read_text())
    replica, runtime = (
        int(each["resources"]["limits"]["memory"].removesuffix("Gi")) * 1024
        for each in (values["defaults"], values["services"]["runtime"])
    )
    # /tmp and /dev/shm may each hold another quarter.
    assert replica + Confinement().memory_mib * 1.5 <= runtime
