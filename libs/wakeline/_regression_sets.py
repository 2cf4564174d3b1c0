"""Creates, changes, lists and deletes regression sets. A set is named as `NAME`, or another user's as `OWNER/NAME`."""

import logging
from collections.abc import Iterable
from typing import Any

from wakeline._sans_io import Emit, Plan, call, pages
from wakeline.trajectory.v1 import regression_set_pb2 as pb
from wakeline.trajectory.v1.run_pb2 import Run

log = logging.getLogger("wakeline.regression_sets")

_PAGE_SIZE = 1000


def key_of(name: str) -> dict[str, Any]:
    """Returns the fields by which a request names a set. A user's name may have a slash, and a set's cannot."""
    owner, _, name = name.rpartition("/")
    return {"owner": owner, "name": name}


def name_of(found: pb.RegressionSet) -> str:
    """Returns the shortest name by which the caller finds the set again."""
    return found.name if found.own else f"{found.owner}/{found.name}"


def create(name: str, description: str) -> Plan[pb.RegressionSet, None]:
    request = pb.CreateRegressionSetRequest(**key_of(name), description=description)
    yield Emit([(yield from call("CreateRegressionSet", request)).regression_set])


def get(name: str) -> Plan[pb.RegressionSet, None]:
    yield Emit([(yield from call("GetRegressionSet", pb.GetRegressionSetRequest(**key_of(name)))).regression_set])


def listed(owner: str, run_id: str) -> Plan[pb.RegressionSet, None]:
    return pages("ListRegressionSets", pb.ListRegressionSetsRequest(owner=owner, run_id=run_id), "regression_sets")


def exempt(name: str, *, is_exempt: bool) -> Plan[pb.RegressionSet, None]:
    request = pb.UpdateRegressionSetRequest(**key_of(name), exempt_from_retention=is_exempt)
    yield Emit([(yield from call("UpdateRegressionSet", request)).regression_set])


def delete(name: str) -> Plan[bool, None]:
    yield Emit([(yield from call("DeleteRegressionSet", pb.DeleteRegressionSetRequest(**key_of(name)))).deleted])


def add(name: str, run_ids: str | Iterable[str]) -> Plan[int, None]:
    request = pb.AddRegressionSetRunsRequest(**key_of(name), run_ids=_as_list(run_ids))
    answer = (
        (yield from call("AddRegressionSetRuns", request)) if request.run_ids else pb.AddRegressionSetRunsResponse()
    )
    if answer.added and not answer.regression_set.exempt_from_retention:
        log.warning("The set %s does not keep its runs from expiring until an operator exempts it.", name)
    yield Emit([answer.added])


def remove(name: str, run_ids: str | Iterable[str], *, lost: bool) -> Plan[int, None]:
    request = pb.RemoveRegressionSetRunsRequest(**key_of(name), run_ids=_as_list(run_ids), lost=lost)
    yield Emit([(yield from call("RemoveRegressionSetRuns", request)).removed])


def runs(name: str, *, allow_lost: bool) -> Plan[Run, None]:
    request = pb.ListRegressionSetRunsRequest(**key_of(name), page_size=_PAGE_SIZE, allow_lost=allow_lost)
    return pages("ListRegressionSetRuns", request, "runs")


def _as_list(run_ids: str | Iterable[str]) -> list[str]:
    return [run_ids] if isinstance(run_ids, str) else list(run_ids)
