"""Creates replays and follows them, through the API."""

import uuid

from tests.support.sql import sql
from tests.support.waiting import eventually
from wakeline.runtime.v1 import replay_pb2 as pb


class Replays:
    """One caller's view of replays."""

    def __init__(self, client):
        self.service = client.replay_service

    def create(self, *run_ids, profile="clerk", **fields):
        request = pb.CreateReplayRequest(**{"replay_id": uuid.uuid4().hex, **fields}, run_ids=run_ids, profile=profile)
        return self.service.CreateReplay(request).replay

    def estimate(self, *run_ids, profile="clerk", **fields):
        return self.service.EstimateReplay(pb.EstimateReplayRequest(run_ids=run_ids, profile=profile, **fields))

    def get(self, replay):
        return self.service.GetReplay(pb.GetReplayRequest(replay_id=replay.replay_id)).replay

    def ended(self, replay):
        return eventually(lambda: (now := self.get(replay)).HasField("end_time") and now, timeout=90)

    def runs(self, replay):
        return list(self.service.ListReplayRuns(pb.ListReplayRunsRequest(replay_id=replay.replay_id)).runs)

    def replay(self, *run_ids, **fields):
        """Returns the runs of a new replay, once it has ended."""
        return self.runs(self.ended(self.create(*run_ids, **fields)))

    def cancel(self, replay):
        return self.service.CancelReplay(pb.CancelReplayRequest(replay_id=replay.replay_id)).replay

    def delete(self, replay):
        self.service.DeleteReplay(pb.DeleteReplayRequest(replay_id=replay.replay_id))


def status(run):
    return pb.ReplayRunStatus.Name(run.status).removeprefix("REPLAY_RUN_STATUS_").lower()


def divergences(run):
    kinds = {pb.DIVERGENCE_KIND_REFUSED: "refused", pb.DIVERGENCE_KIND_RAN_LIVE: "live"}
    return [(kinds[each.kind], each.tool, each.arguments) for each in run.divergences]


def plant_divergence(tenant, run, arguments):
    """Stores a divergence of a replay's run. The stand-in model calls no tool that could cause one."""
    divergence = pb.Divergence(kind=pb.DIVERGENCE_KIND_REFUSED, tool="refund", arguments=arguments)
    insert = """
        WITH counted AS (UPDATE runtime.replay_runs SET divergence_count = 1 WHERE tenant_id = $1 AND execution_id = $2)
        INSERT INTO runtime.replay_calls VALUES ($1, $2, 1, 'call', NULL, $3)
    """
    sql(tenant.platform.status().postgres.url, insert, tenant.name, run.execution_id, divergence.SerializeToString())
