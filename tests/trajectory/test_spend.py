"""Spend is exported as metrics, and crossing a tenant's daily threshold is announced once."""

import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

import wakeline
from tests.support.second_replica import second_replica
from tests.support.trace_builders import SECONDS, Trace, during
from tests.support.waiting import eventually, soon
from tests.trajectory.run_builders import ENDED, call
from wakeline.tenants.v1.service_pb2 import UpdateTenantSettingsRequest
from wakeline.trajectory.v1.events_pb2 import RunCompleted, SpendThresholdCrossed


@pytest.fixture
async def crossings(subscribe):
    return await subscribe(SpendThresholdCrossed)


def set_threshold(operator, dollars, service="trajectory"):
    request = UpdateTenantSettingsRequest(daily_spend_threshold=dollars)
    return operator.tenant_settings(service).UpdateTenantSettings(request).settings


def spend_a_dollar(writer, run_id, model="gpt-4o", **header):
    """Records a run, and reads a summary, which has the run counted at once."""
    priced = call("c", model, input=10**6, output=0) | {"price": {"input": "1", "output": "1"}}
    writer.record({"calls": [priced], **header}, run_id=run_id)
    writer.summary()


def metric(addresses, name, **labels):
    families = text_string_to_metric_families(httpx.get(f"{addresses.http}/metrics", trust_env=False).text)
    samples = (sample for family in families for sample in family.samples if sample.name == name)
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


async def assert_announced(operator, subscribe, crossings, expected):
    """A later event arrives after every earlier one."""
    completions = await subscribe(RunCompleted)
    operator.record(ENDED, run_id=Trace().id)
    await soon(lambda: completions)
    assert [(each.threshold, each.spend) for each in crossings] == expected


async def test_traces_replays_and_deleted_runs_all_count_towards_one_event(operator, trace, subscribe, crossings):
    assert set_threshold(operator.client, "4.50").daily_spend_threshold == "4.50"
    spend_a_dollar(operator, "long-ago", start_time={"seconds": SECONDS})
    spend_a_dollar(operator, "deleted")
    operator.delete("deleted")
    spend_a_dollar(operator, "replayed", replay_id="x")
    await assert_announced(operator, subscribe, crossings, [])

    now = time.time() - SECONDS
    operator.export(during(trace.chat(1, input=10**6, output=0, cached=0), now, now))
    await soon(lambda: crossings)
    set_threshold(operator.client, "5")
    spend_a_dollar(operator, "more")
    # Ten dollars are more than 64 bits in the unit of money.
    set_threshold(operator.client, "999999999999.999999999999")
    for number in range(6):
        spend_a_dollar(operator, f"more-{number}")
    await assert_announced(operator, subscribe, crossings, [("4.50", "4.5")])
    assert crossings[0].day == time.strftime("%Y-%m-%d", time.gmtime())


@pytest.mark.slow
async def test_two_replicas_and_a_restart_announce_once(platform, endpoints_for, operator, subscribe, crossings):
    set_threshold(operator.client, "0.5")
    with second_replica(platform, "trajectory") as replica, ThreadPoolExecutor() as pool:
        writers = [operator, endpoints_for("admin", "operator", at=replica)] * 4
        list(pool.map(spend_a_dollar, writers, "abcdefgh"))
    with second_replica(platform, "trajectory") as replica:
        spend_a_dollar(endpoints_for("admin", "operator", at=replica), "later")
    await soon(lambda: crossings)
    await assert_announced(operator, subscribe, crossings, [("0.5", crossings[0].spend)])


@pytest.mark.slow
async def test_a_threshold_below_todays_spend_is_crossed_at_once_and_shows_in_a_gauge(operator, addresses, crossings):
    spend_a_dollar(operator, "r")
    set_threshold(operator.client, "1")
    await soon(lambda: crossings)
    eventually(lambda: metric(addresses, "wakeline_tenants_over_spend_threshold") >= 1)


def test_only_the_trajectory_service_takes_a_threshold_and_zero_removes_it(tenant):
    with pytest.raises(wakeline.FailedPrecondition, match="trajectory"):
        set_threshold(tenant.operator, "1", "runtime")
    with pytest.raises(wakeline.InvalidArgument, match="daily_spend_threshold"):
        set_threshold(tenant.operator, "-1")
    assert [set_threshold(tenant.operator, each).daily_spend_threshold for each in ("1000", "", "0")] == [
        "1000",
        "1000",
        "",
    ]


def test_metrics_count_each_call_once_under_a_listed_models_name(operator, addresses):
    def figures():
        wanted = [{"model": "gpt-4o-mini", "origin": "replay"}, {"model": "other", "origin": "replay"}]
        costs = [metric(addresses, "wakeline_model_cost_dollars_total", **each) for each in wanted]
        return [*costs, metric(addresses, "wakeline_model_tokens_total", **wanted[0], kind="input")]

    before = figures()
    for header in ({}, {}, ENDED):
        spend_a_dollar(operator, "listed", "openai/gpt-4o-mini-2024-07-18", replay_id="x", **header)
    spend_a_dollar(operator, "made-up", "private-name", replay_id="x")
    assert [now - then for now, then in zip(figures(), before, strict=True)] == pytest.approx([1, 1, 10**6])
    assert "private-name" not in httpx.get(f"{addresses.http}/metrics", trust_env=False).text
