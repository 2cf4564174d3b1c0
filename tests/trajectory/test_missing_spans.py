"""A trace that lacks a span is never complete, and never counts usage twice."""

import itertools

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK, Span

from tests.support.trace_builders import Trace, during
from tests.trajectory.service_client import flags

USAGE = {"input": 1000, "output": 10}
REMOTE = {"flags": SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK}


@pytest.mark.parametrize("outer", [Trace.agent, Trace.chat])
@pytest.mark.parametrize("is_root", [True, False])
def test_usage_above_a_missing_span_is_not_added_to_the_usage_beneath_it(
    export_in_any_order, author, trace, outer, is_root
):
    above = [outer(trace, 2, **USAGE)] if is_root else [trace.span(1), during(outer(trace, 2, 1, **USAGE), 2, 9)]
    spans = *above, trace.chat(4, 3, **USAGE)
    run = export_in_any_order(*spans)
    assert (run.model_calls, flags(run.usage.input), run.missing_steps) == (1, (1000, True, False), 1)
    assert not run.cost.complete
    author.export(*spans)
    whole = author.export(trace.span(3, 2))
    assert (whole.model_calls, flags(whole.usage.input), whole.missing_steps) == (1, (1000, True, True), 0)


def test_usage_that_was_left_out_returns_when_the_missing_span_shows_it_to_be_apart(author, trace):
    spans = trace.span(1), during(trace.agent(2, 1, input=300), 2, 9), trace.chat(4, 3, input=5)
    assert author.export(*spans).usage.input.value == 5
    assert flags(author.export(trace.span(3, 1)).usage.input) == (305, True, True)


def test_calls_whose_parents_were_filtered_out_all_count(export_in_any_order, trace):
    run = export_in_any_order(*(trace.chat(n, 100 + n, **USAGE) for n in range(1, 6)))
    assert (run.model_calls, flags(run.usage.input), run.missing_steps) == (5, (5000, True, False), 5)


def test_calls_at_once_beneath_one_missing_parent_all_count(export_in_any_order, trace):
    assert (
        export_in_any_order(*(during(trace.chat(n, 9, **USAGE), 1, 2) for n in range(1, 4))).usage.input.value == 3000
    )


def test_equal_calls_at_once_do_not_have_a_trace_in_progress_read_whole_for_each_export(author, state, trace):
    for first in (10, 20):
        tasks = [
            (trace.span(n + 100, 1), during(trace.chat(n, n + 100, **USAGE), 2, 3)) for n in range(first, first + 5)
        ]
        run = author.export(*itertools.chain(*tasks))
    assert run.model_calls == 10
    assert not state.sql("SELECT FROM trajectory.runs WHERE tenant_id = $1 AND may_repeat")


@pytest.mark.parametrize("entry", [REMOTE, {"kind": Span.SPAN_KIND_SERVER}], ids=["flagged", "an older SDK"])
def test_a_trace_that_began_in_another_process_has_no_gap(export_in_any_order, trace, entry):
    run = export_in_any_order(trace.span(2, 1, **entry), trace.chat(3, 2, **USAGE))
    assert (flags(run.usage.input), run.missing_steps, run.termination > 0) == ((1000, True, True), 0, True)


@pytest.mark.parametrize("top", [{}, {"parent_span_id": b"a caller", **REMOTE}], ids=["root", "entry"])
def test_a_remote_parent_in_the_middle_of_a_trace_is_a_gap(export_in_any_order, trace, top):
    agent = during(trace.agent(1, **USAGE), 1, 9)
    agent.MergeFrom(Span(**top))
    run = export_in_any_order(agent, trace.span(3, 2, **REMOTE), trace.chat(4, 3, **USAGE))
    assert (flags(run.usage.input), run.missing_steps) == ((1000, True, False), 1)


def test_a_trace_of_which_a_limit_refused_a_part_is_not_complete(author, trace):
    assert author.export(trace.span(1), trace.chat(2, 1, **USAGE)).usage.input.complete
    for _ in range(2):
        assert author.try_export(*(trace.chat(n + 3, 1, model=f"model-{n}") for n in range(256))).rejected_spans == 256
    run = author.export(trace.tool(999, 1))
    assert (flags(run.usage.input), run.dropped_records) == ((1000, True, False), 256)


def test_an_embedding_does_not_explain_signs_of_a_chat(author, trace):
    embedding = trace.chat(2, 1, {"gen_ai.operation.name": "embeddings"}, model="text-embedding-3-small", input=7)
    assert author.export(embedding, trace.span(1)).usage.total.complete
    assert flags(author.export(trace.span(3, 1, dropped_attributes_count=9)).usage.total) == (7, True, False)
