"""Wires the service."""

from wakeline.services import TRAJECTORY
from wakeline_chassis.host import Host, run
from wakeline_chassis.settings import ServiceSettings
from wakeline_trajectory.api.events import HANDLERS
from wakeline_trajectory.api.servicer import SERVICE, TrajectoryServicer


async def wire(host: Host, _: ServiceSettings) -> None:
    host.serve(SERVICE, TrajectoryServicer(host.database))
    host.consume(HANDLERS)


def main() -> None:
    run(TRAJECTORY, ServiceSettings, wire)
