"""Converts stored runs and model calls to the messages that the API returns."""

from collections.abc import Sequence
from datetime import datetime

from wakeline._usage_tally import Tally
from wakeline.trajectory.v1 import run_pb2
from wakeline.trajectory.v1.observation_pb2 import ModelCall
from wakeline.type.v1.receipt_pb2 import Receipt
from wakeline_chassis.protobuf_conversion import timestamp
from wakeline_trajectory.domain.model_calls import CountedCall
from wakeline_trajectory.domain.run import Run


def run_message(run: Run, of_subruns: Tally, idle_cutoff: datetime, published: Sequence[Receipt] = ()) -> run_pb2.Run:
    header, sums = run.header, Tally.total([of_subruns, *run.reported_cells(idle_cutoff).values()])
    return run_pb2.Run(
        run_id=run.run_id,
        name=header.name,
        parent_run_id=header.parent_run_id,
        root_run_id=header.root_run_id,
        replay_id=header.replay_id,
        source_run_id=header.source_run_id,
        owner=header.owner,
        session_id=header.session_id,
        execution_id=header.execution_id,
        task_id=header.task_id,
        pull_request=header.pull_request,
        agent_id=header.agent_id,
        agent_version=header.agent_version,
        tier=header.tier,
        model=header.model,
        labels=header.labels,
        start_time=timestamp(header.start_time),
        end_time=timestamp(header.end_time),
        termination=run.termination(idle_cutoff),
        step_count=run.step_count,
        model_calls=sums["model_calls"],
        provider_attempts=sums["provider_attempts"],
        transient_retries=sums["transient_retries"],
        structural_repairs=sums["structural_repairs"],
        usage=sums.usage(),
        cost=sums.cost(),
        receipts=published,
        missing_steps=run.missing_steps,
        dropped_records=header.dropped_records,
        dropped_attributes=run.dropped_attributes,
        erased=run.erased,
        traced=run.claims is not None,
    )


def call_message(counted: CountedCall) -> ModelCall:
    call = ModelCall(summary=counted.tally.summary())
    call.MergeFrom(counted.call)
    if call.HasField("start_time") and call.HasField("end_time"):
        call.wall_time.FromNanoseconds(max(0, call.end_time.ToNanoseconds() - call.start_time.ToNanoseconds()))
    return call
