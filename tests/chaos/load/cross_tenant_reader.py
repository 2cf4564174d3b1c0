"""An operator who asks for other tenants' rows by their ids, and lists its own tenant's."""

import wakeline
from wakeline.history.v1 import service_pb2 as history
from wakeline.publisher.v1 import admin_pb2 as admin
from wakeline.publisher.v1 import service_pb2 as publisher
from wakeline.runtime.v1 import service_pb2 as runtime
from wakeline.trajectory.v1 import service_pb2 as trajectory

_READS = {
    "session": {"history.GetSession": history.GetSessionRequest, "history.ListEntries": history.ListEntriesRequest},
    "run": {"trajectory.GetRun": trajectory.GetRunRequest, "trajectory.ListSteps": trajectory.ListStepsRequest},
    "execution": {"runtime.GetExecution": runtime.GetExecutionRequest},
    "delivery": {"github_admin.GetDelivery": admin.GetDeliveryRequest},
    "task": {"publisher.GetTask": publisher.GetTaskRequest},
}
_LISTS = {
    "session": ("history.ListSessions", history.ListSessionsRequest),
    "run": ("trajectory.ListRuns", trajectory.ListRunsRequest),
    "execution": ("runtime.ListExecutions", runtime.ListExecutionsRequest),
    "task": ("publisher.ListTasks", publisher.ListTasksRequest),
}


async def look_around(me):
    kind, (method, request) = me.rng.choice(list(_LISTS.items()))
    rows = getattr(await me.ask(method, request(page_size=5)), f"{kind}s")
    me.note("listed", method=method, owners=[row.owner for row in rows])
    for row in rows[:1]:
        me.made(kind, getattr(row, f"{kind}_id"))

    if foreign := [row for row in me.crowd.rows[-50:] if row[0] != me.tenant]:
        _, kind, row_id = me.rng.choice(foreign)
        for method, request in _READS[kind].items():
            try:
                await me.ask(method, request(**{f"{kind}_id": row_id}))
            except wakeline.NotFound:
                me.note("tried", method=method, row_id=row_id, found=False)
            else:
                me.note("tried", method=method, row_id=row_id, found=True)
    await me.think(1)
