"""A scenario that makes the services send every type of event, and readers for each consumer's resulting state."""

from tests.support.entry_builders import History
from tests.support.sql import sql
from tests.support.waiting import eventually
from wakeline.history.v1.service_pb2 import DeleteSessionRequest, ForkSessionRequest
from wakeline.publisher.v1 import task_pb2
from wakeline.publisher.v1.admin_pb2 import ListPublicationsRequest
from wakeline.publisher.v1.service_pb2 import ListTasksRequest
from wakeline.runtime.v1.service_pb2 import ListExecutionsRequest
from wakeline.tenants.v1.service_pb2 import UpdateTenantSettingsRequest
from wakeline.trajectory.v1.service_pb2 import GetRunRequest, ListRunsRequest, ListStepsRequest
from wakeline_sandbox.sample import sample_change

# This event is sent only if a setting enables it. The session history tests cover it.
OFF_BY_DEFAULT = {"wakeline.history.v1.EntriesAppended"}


def run_scenario(tenant):
    tiny_threshold = UpdateTenantSettingsRequest(daily_spend_threshold="0.000001")
    tenant.operator.tenant_settings("trajectory").UpdateTenantSettings(tiny_threshold)
    task = tenant.completed(tenant.connect().open())
    session_id, history = tenant.run(task).session_id, tenant.operator.history
    tenant.execution(task)
    # Two outcomes of one finding, so that the order of their events matters.
    tenant.give_thumb(task, "-1")
    tenant.give_thumb(task, "+1")
    tenant.operator.create_regression_set("saved")
    tenant.operator.add_to_regression_set("saved", task.run_id)
    History(tenant.operator).create("idle")
    aged = "UPDATE session_history.sessions SET create_time = '2020-01-01', update_time = '2020-01-01'"
    sql(tenant.platform.status().postgres.url, f"{aged} WHERE tenant_id = $1 AND session_id = 'idle'", tenant.name)
    retention = UpdateTenantSettingsRequest(retention={"seconds": 30 * 86400})
    tenant.operator.tenant_settings("session-history").UpdateTenantSettings(retention)
    eventually(lambda: "idle" not in _sessions(tenant))
    history.ForkSession(ForkSessionRequest(session_id="fork", source_session_id=session_id))
    history.DeleteSession(DeleteSessionRequest(session_id=session_id))

    created = tenant.connection_request(agent_profile="", invokers="INVOKERS_WRITE_ACCESS")
    created.connection_id, created.settings.installation_id = "outside", tenant.sandbox.install()
    tenant.operator.github_admin.CreateConnection(created)
    with sample_change() as change:
        abandoned = tenant.sandbox.open_pull_request(change, installation_id=created.settings.installation_id)
    tenant.task(abandoned)
    tenant.task(tenant.sandbox.close_issue(abandoned), task_pb2.TASK_STATUS_CANCELLED)


def _runs(tenant):
    trajectory = tenant.operator.trajectory
    ids = [run.run_id for run in trajectory.ListRuns(ListRunsRequest()).runs]
    runs = [trajectory.GetRun(GetRunRequest(run_id=each)).run for each in ids]
    for run in runs:
        run.receipts.sort(key=lambda receipt: receipt.publication_id)
    assert runs
    given = [(each.name, str(each.value)) for run_id in ids for each in tenant.operator.list_feedback(run_id)]
    return runs, sorted(given), [trajectory.ListSteps(ListStepsRequest(run_id=each)) for each in ids]


def _tasks(tenant):
    publications = tenant.operator.github_admin.ListPublications(ListPublicationsRequest()).publications
    return tenant.operator.publisher.ListTasks(ListTasksRequest()), [each.receipt.kind for each in publications]


def _executions(tenant):
    """Lists the tenant's executions, after waiting for all of them to end."""

    def listed():
        return tenant.operator.runtime.ListExecutions(ListExecutionsRequest()).executions

    eventually(lambda: all(each.HasField("end_time") for each in listed()))
    return [(each.task_id, each.owner, each.profile) for each in listed()]


def _sessions(tenant):
    return History(tenant.operator).listed()


VIEWS = {"session-history": _sessions, "trajectory": _runs, "github-publisher": _tasks, "runtime": _executions}
