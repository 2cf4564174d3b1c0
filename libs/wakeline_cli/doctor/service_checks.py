"""Doctor checks that call the services' APIs, and so work on local and remote platforms."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

import wakeline
from wakeline.events.v1.service_pb2 import ListParkedEventsRequest
from wakeline.history.v1.service_pb2 import ListSessionsRequest
from wakeline.publisher.v1.admin_pb2 import ListRepositoriesRequest
from wakeline.publisher.v1.connection_pb2 import CONNECTION_STATUS_ACTIVE, Connection
from wakeline.publisher.v1.service_pb2 import ListTasksRequest
from wakeline.runtime.v1.service_pb2 import ListExecutionsRequest, ListProfilesRequest
from wakeline.trajectory.v1.service_pb2 import ListRunsRequest
from wakeline_chassis.services import GITHUB_PUBLISHER, RUNTIME, SERVICES, SESSION_HISTORY, TRAJECTORY, Service
from wakeline_cli import parked_events
from wakeline_cli.command_hints import invocation
from wakeline_cli.doctor.check_result import Finding
from wakeline_cli.github import app_requirements, connections

_CALL_SECONDS = 10
_GITHUB_SECONDS = 30


def findings(client: wakeline.Client, names: Sequence[str], *, is_local: bool) -> Iterator[Finding]:
    """Checks each service, then the profiles, parked events and GitHub connections of those that answer."""
    answering = []
    for name in names:
        try:
            yield (found := _check_service(client, SERVICES[name], is_local=is_local))
        except (wakeline.Unauthenticated, wakeline.PermissionDenied) as error:
            source = f"from: {invocation()} token" if is_local else "from an issuer that the platform trusts."
            yield Finding.failed("token", f"{name} refuses it: {error.message}", f"Set WAKELINE_TOKEN to one {source}")
            return
        if found.status == "ok":
            answering.append(name)
    if RUNTIME.name in answering:
        yield _check_profiles(client)
    # A member's token may not list parked events or connections.
    with suppress(wakeline.PermissionDenied):
        if answering:
            yield _check_parked_events(client, answering)
        if GITHUB_PUBLISHER.name in answering:
            listed = connections.list_all(client)
            yield from (
                _check_github(client, each) for each in listed if each.connection_id != connections.SANDBOX_CONNECTION
            )


def _check_service(client: wakeline.Client, service: Service, *, is_local: bool) -> Finding:
    """Checks a service with one list call, which exercises the token, the service and its database."""
    where = "" if is_local else f" at {os.environ.get(service.address_variable)}"
    try:
        if service is SESSION_HISTORY:
            client.history.ListSessions(ListSessionsRequest(page_size=1), timeout=_CALL_SECONDS)
        elif service is TRAJECTORY:
            client.trajectory.ListRuns(ListRunsRequest(page_size=1), timeout=_CALL_SECONDS)
        elif service is GITHUB_PUBLISHER:
            client.publisher.ListTasks(ListTasksRequest(page_size=1), timeout=_CALL_SECONDS)
        else:
            client.runtime.ListExecutions(ListExecutionsRequest(page_size=1), timeout=_CALL_SECONDS)
    except wakeline.ConfigurationError:
        return Finding.warning(
            service.name, "The service has no address.", f"To use it, set {service.address_variable}."
        )
    except (wakeline.Unauthenticated, wakeline.PermissionDenied):
        raise
    except wakeline.WakelineError as error:
        if is_local:
            fix = f"See: {invocation()} logs {service.name}"
        elif error.reason == error.code.name:  # The error came from gRPC, not from the service.
            fix = f"Check {service.address_variable}, that the service runs, and WAKELINE_CA_FILE if it uses TLS."
        else:
            fix = "Check the service's log, and that it can reach its PostgreSQL."
        return Finding.failed(service.name, error.message.removeprefix(f"{service.name}: "), fix)
    return Finding.ok(service.name, f"The service answers{where}, and reads its database.")


def _check_profiles(client: wakeline.Client) -> Finding:
    profiles = client.runtime.ListProfiles(ListProfilesRequest(), timeout=_CALL_SECONDS).profiles
    if not profiles:
        fix = "Add one to WAKELINE_AGENTS_FILE, or give `up` --model or --sandbox."
        return Finding.warning("profiles", "The tenant has no agent profile, so no agent can run.", fix)
    return Finding.ok("profiles", ", ".join(each.name + " (stand-in model)" * each.simulated for each in profiles))


def _check_parked_events(client: wakeline.Client, names: Sequence[str]) -> Finding:
    holding = [name for name in names if next(parked_events.events(client, name, ListParkedEventsRequest(), 1), None)]
    if holding:
        detail = f"Events are parked in {', '.join(holding)}."
        return Finding.warning("events", detail, f"See why, and then replay them: {invocation()} events list")
    return Finding.ok("events", "No event is parked.")


def _check_github(client: wakeline.Client, connection: Connection) -> Finding:
    name, api = connection.connection_id, connection.settings.api_url
    if connection.status != CONNECTION_STATUS_ACTIVE:
        fix = f"Restore it on GitHub. After installing the App again, see: {invocation()} github rotate --help"
        return Finding.failed("github", f"The installation of {name} is suspended or removed.", fix)
    try:
        client.github_admin.ListRepositories(ListRepositoriesRequest(connection_id=name), timeout=_GITHUB_SECONDS)
        lacking = app_requirements.lacking(client, connection)
    except (wakeline.Unavailable, wakeline.DeadlineExceeded, wakeline.ResourceExhausted) as error:
        return Finding.failed("github", f"{name}: {error.message}", f"Check that the publisher can reach {api}.")
    except wakeline.WakelineError as error:
        fix = f"If the App's key or installation has changed, see: {invocation()} github rotate --help"
        return Finding.failed("github", f"{name}: {error.message}", fix)
    if lacking:
        report = Finding.failed if lacking.stops_reviews else Finding.warning
        return report("github", f"The App of {name} lacks {'; '.join(lacking.items)}.", lacking.fix)
    return Finding.ok("github", f"{api} accepts the key of {name}.")
