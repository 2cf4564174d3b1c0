"""Runs an erasure through its stages (closed, empty, finished), completing each stage in all services in turn."""

import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace

import wakeline
from wakeline.erasure.v1 import service_pb2 as pb
from wakeline_chassis.services import GITHUB_PUBLISHER, RUNTIME, SERVICES, SESSION_HISTORY, TRAJECTORY
from wakeline_cli import terminal
from wakeline_cli.erasure.erasure_log_file import Erasure
from wakeline_cli.erasure.sandbox import erase_sandbox
from wakeline_cli.errors import BadInput, CliError, ExitCode
from wakeline_cli.platform_client import service_names

# Services that create work for others are closed first and reopened last, so no event reaches a closed consumer.
_ORDER = [service.name for service in (GITHUB_PUBLISHER, SESSION_HISTORY, RUNTIME, TRAJECTORY)]
_PAUSE_SECONDS = 0.5
_TIMEOUT_SECONDS = 300


@dataclass
class Outcome:
    rows: dict[str, int]
    """The number of rows deleted or changed in each service."""
    sandbox_repositories: int = 0


class ErasureRunner:
    def __init__(self, client: wakeline.Client, not_deployed: Sequence[str]) -> None:
        self._client = client
        self._services = _deployed(not_deployed)

    def platform(self) -> str:
        """Returns the platform's name. It asks every service, which also detects an outage before any change."""
        # A platform token must name some tenant, and any other ignores it.
        names = {service: self._probe(service, "any").platform for service in self._services}
        if nameless := [service for service, name in names.items() if not name]:
            fix = f"Start {', '.join(nameless)} with WAKELINE_PLATFORM_NAME."
            raise CliError(f"The record of an erasure must name its platform. {fix}", ExitCode.FAILED)
        if len(set(names.values())) > 1:
            each = ", ".join(f"{service} to {name}" for service, name in names.items())
            raise BadInput(f"The addresses lead to different platforms: {each}.")
        return names[self._services[0]]

    def effective_tenant(self, tenant: str) -> str:
        return self._probe(self._services[0], tenant).tenant

    def is_finished(self, erasure: Erasure) -> bool:
        return len(self._finished_in(erasure)) == len(self._services)

    def run_all(self, erasure: Erasure) -> Outcome:
        # A restored service may have sent data to those that had finished, so they erase again under a new id.
        finished = self._finished_in(erasure)
        restarted = replace(erasure, erasure_id=uuid.uuid4().hex)
        outcome = Outcome(dict.fromkeys(self._services, 0))
        steps = [
            *((name, pb.STAGE_CLOSED) for name in self._services),
            *((name, pb.STAGE_EMPTY) for name in self._services),
            *((name, pb.STAGE_FINISHED) for name in reversed(self._services)),
        ]
        try:
            outcome.sandbox_repositories = erase_sandbox(self._client, erasure)
            for name, goal in steps:
                self._advance_to(name, restarted if name in finished else erasure, goal, outcome)
        except (wakeline.WakelineError, CliError) as error:
            error.message += " The erasure is not finished: run the command again."
            raise
        return outcome

    def _finished_in(self, erasure: Erasure) -> set[str]:
        runner = {name: self._call(name, erasure, pb.STAGE_UNSPECIFIED).stage for name in self._services}
        return {name for name, stage in runner.items() if stage == pb.STAGE_FINISHED}

    def _advance_to(self, service: str, erasure: Erasure, goal: pb.Stage.ValueType, outcome: Outcome) -> None:
        waiting_for, deadline = "", time.monotonic() + _TIMEOUT_SECONDS
        with terminal.spinner(f"Erasing {erasure}"):
            while True:
                doing = f"waiting for {waiting_for}" if waiting_for else f"{outcome.rows[service]:,} rows so far"
                with terminal.spinner(f"Erasing in {service}: {doing}"):
                    time.sleep(_PAUSE_SECONDS if waiting_for else 0)
                    answer = self._call(service, erasure, goal)
                outcome.rows[service] += answer.rows
                if answer.stage >= goal:
                    return
                waiting_for = answer.waiting_for
                if answer.rows:
                    deadline = time.monotonic() + _TIMEOUT_SECONDS
                elif time.monotonic() > deadline:
                    raise CliError(f"{service} is still waiting for {waiting_for}.", ExitCode.UNAVAILABLE)

    def _probe(self, service: str, tenant: str) -> pb.EraseResponse:
        return self._call(service, Erasure("", tenant, "anyone"), pb.STAGE_UNSPECIFIED)

    def _call(self, service: str, erasure: Erasure, goal: pb.Stage.ValueType) -> pb.EraseResponse:
        client = self._client.acting_for(erasure.tenant) if erasure.tenant else self._client
        whole = "" if erasure.user else erasure.tenant
        request = pb.EraseRequest(erasure_id=erasure.erasure_id, user=erasure.user, tenant=whole, goal=goal)
        return client.erasure(service).Erase(request)


def _deployed(not_deployed: Sequence[str]) -> list[str]:
    """Returns the services to erase from. Each must be reachable or declared absent, or its data would survive."""
    reachable, absent = service_names(None), service_names(not_deployed) if not_deployed else []
    for name in _ORDER:
        if name in reachable and name in absent:
            raise BadInput(f"{name} has an address, so it cannot be left out as not deployed.")
    if missing := [name for name in _ORDER if name not in reachable and name not in absent]:
        variables = ", ".join(SERVICES[name].address_variable for name in missing)
        raise BadInput(
            f"Nothing was erased, because {', '.join(missing)} would be left out. Set {variables},"
            " or name each service that this platform lacks with --not-deployed."
        )
    return [name for name in _ORDER if name in reachable]
