"""Converts stored runs, model calls and summaries to the messages that the API returns."""

from collections.abc import Sequence
from datetime import datetime

from wakeline._usage_tally import Tally
from wakeline.trajectory.v1 import run_pb2
from wakeline.trajectory.v1 import service_pb2 as pb
from wakeline.trajectory.v1.observation_pb2 import ModelCall
from wakeline.type.v1.receipt_pb2 import Receipt
from wakeline.type.v1.usage_pb2 import UsageSummary
from wakeline_chassis.database.keyset_pagination import MAX_PAGE_BYTES
from wakeline_chassis.paging import Cursor
from wakeline_chassis.protobuf_conversion import timestamp
from wakeline_trajectory.columnar.grouping import SEPARATOR
from wakeline_trajectory.columnar.summary import Figures
from wakeline_trajectory.domain.model_calls import CountedCall
from wakeline_trajectory.domain.run import Run
from wakeline_trajectory.usecases.summarize_usage import Summarized, page_token


def run_message(run: Run, of_subruns: Tally, idle_cutoff: datetime, published: Sequence[Receipt] = ()) -> run_pb2.Run:
    header, sums = run.header, of_subruns + run.reported_sums(idle_cutoff)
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


def summary_message(
    summarized: Summarized, by: pb.UsageGrouping.ValueType, cursor: Cursor
) -> pb.SummarizeUsageResponse:
    total = summarized.total
    response = pb.SummarizeUsageResponse(
        total=total.tally.summary(), statistics=_statistics(total), catching_up=not summarized.is_current
    )
    size, last = response.ByteSize(), None
    for position, figures in summarized.groups.items():
        agent_id, _, key = position.key.rpartition(SEPARATOR)
        summary = UsageSummary(runs=figures.tally["runs"]) if by == pb.USAGE_GROUPING_TOOL else figures.tally.summary()
        group = pb.UsageGroup(key=key, agent_id=agent_id, summary=summary, statistics=_statistics(figures))
        size += group.ByteSize()
        if last and (len(response.groups) == cursor.size or size > MAX_PAGE_BYTES):
            response.next_page_token = page_token(cursor, last)
            break
        response.groups.append(group)
        last = position
    return response


def _statistics(of: Figures) -> pb.Statistics:
    statistics = pb.Statistics(
        ended=of.ended, failed=of.failed, failure_rate=of.failed / of.ended if of.ended else None
    )
    if of.median is not None and of.p95 is not None:
        statistics.median_duration.FromMicroseconds(of.median)
        statistics.p95_duration.FromMicroseconds(of.p95)
    for each in of.feedback:
        statistics.feedback.add(name=each.name, count=each.count, mean=each.mean, values=each.values)
    return statistics
