"""The trajectory service with two replicas, and during a database outage."""

import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from tests.support.second_replica import second_replica
from tests.support.trace_builders import Trace, request
from tests.support.waiting import eventually
from tests.trajectory.doc_examples import examples
from tests.trajectory.service_client import flags


@pytest.fixture(scope="module")
def replica(platform, tmp_path_factory):
    """A second replica, which uses the prices file from the guide."""
    prices = tmp_path_factory.mktemp("replica") / "prices.toml"
    prices.write_text(*examples("toml"))
    with second_replica(platform, "trajectory", WAKELINE_PRICES_FILE=str(prices)) as process:
        yield process


def test_batches_sent_to_two_replicas_make_one_run(author, endpoints_for, replica):
    traces, together = [Trace() for _ in range(20)], threading.Barrier(2, timeout=60)

    def send(endpoint, spans):
        for trace in traces:
            together.wait()
            assert not endpoint.try_export(*spans(trace)).rejected_spans

    with ThreadPoolExecutor(2) as pool:
        outer = pool.submit(send, author, lambda trace: [trace.span(1), trace.chat(2, 1, input=10)])
        inner = pool.submit(send, endpoints_for("author", at=replica), lambda trace: [trace.chat(3, 2, input=10)])
        outer.result(), inner.result()
    assert {(run.step_count, run.model_calls) for run in (author.run(trace.id) for trace in traces)} == {(3, 1)}
    assert (author.summary().runs, author.summary().usage.input.value) == (20, 200)


def test_the_operators_prices_apply_and_a_call_keeps_what_it_cost(author, endpoints_for, replica, trace):
    endpoints_for("author", at=replica).export(
        trace.chat(2, 1, model="acme-large", input=300_000, cached=100_000, output=1000)
    )
    # 200,000 at $5 a million, 100,000 at $0.50 and 1,000 at $15. The first replica has no such price.
    assert flags(author.export(trace.span(1)).cost) == ("1.065", True, True)


def test_without_postgresql_an_exporter_is_told_to_retry(author, servers, trace):
    export = request(trace.chat(1, input=5))
    with servers.postgres_stopped():
        assert author.post(export.SerializeToString()).status_code == 503
        with pytest.raises(grpc.RpcError) as refusal:
            author.export_over_grpc(export)
        assert refusal.value.code() == grpc.StatusCode.UNAVAILABLE
    eventually(lambda: author.post(export.SerializeToString()).status_code == 200)
    assert author.run(trace.id).model_calls == 1
