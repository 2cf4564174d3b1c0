"""Each alert fires on its fault, and only then, as Prometheus itself evaluates it."""

import pytest
import yaml

from tests.deploy.chart_files import ALERTS, RULES_FILE
from tests.deploy.cluster.fetch_tools import promtool, run


def calls(method, status):
    return f'wakeline_calls_total{{method="{method}", status="{status}"}}'


def latencies(method, *, within_a_second):
    """Builds latency series for a load of 100 calls a minute."""
    counts = {"1.0": within_a_second, "2.5": 100, "+Inf": 100}
    return {f'wakeline_call_seconds_bucket{{method="{method}", le="{le}"}}': f"0+{n}x30" for le, n in counts.items()}


# A value for each minute of half an hour. It is busy, with refusals, long streams and short setbacks.
HEALTHY = {
    "up{}": "1x30",
    "wakeline_database_reachable{}": "1x28 0 0",
    'wakeline_broker_connected{actor="relay"}': "1x27 0 0 0",
    "wakeline_outbox_age_seconds{}": "5x30",
    "wakeline_parked_events{}": "1x10 0x19",
    "wakeline_publication_retrying_age_seconds{}": "600x30",
    'wakeline_work_overdue_seconds{kind="execution"}': "30x30",
    "wakeline_search_lag_seconds{}": "30x30",
    "wakeline_tenants_over_spend_threshold{}": "1x10 0x19",
    calls("GetRun", "OK"): "0+100x30",
    calls("GetRun", "RESOURCE_EXHAUSTED"): "0+100x30",
    calls("GetRun", "INTERNAL"): "0+1x30",
    **latencies("GetRun", within_a_second=100),
    **latencies("wakeline.history.v1.SessionHistoryService.WatchSession", within_a_second=0),
    **latencies("mcp.submit_review", within_a_second=0),
}
FAULTS = [
    (None, {}),
    ("WakelineServiceDown", {"up{}": "1x20 0x9"}),
    ("WakelineServiceDown", {"up{}": "1x20 stale"}),
    ("WakelineDatabaseUnreachable", {"wakeline_database_reachable{}": "1x20 0x9"}),
    ("WakelineBrokerUnreachable", {'wakeline_broker_connected{actor="relay"}': "1x20 0x9"}),
    ("WakelineOutboxOld", {"wakeline_outbox_age_seconds{}": "0+60x30"}),
    ("WakelineEventsParked", {"wakeline_parked_events{}": "1x30"}),
    ("WakelinePublicationsStuck", {"wakeline_publication_retrying_age_seconds{}": "0+60x30"}),
    ("WakelineWorkOverdue", {'wakeline_work_overdue_seconds{kind="execution"}': "0+60x30"}),
    ("WakelineSearchBehind", {"wakeline_search_lag_seconds{}": "0+60x30"}),
    ("WakelineSpendThresholdCrossed", {"wakeline_tenants_over_spend_threshold{}": "0x29 1"}),
    ("WakelineErrorsHigh", {calls("GetRun", "INTERNAL"): "0+20x30"}),
    ("WakelineLatencyHigh", latencies("GetRun", within_a_second=90)),
]


def evaluate(folder, series, expression, samples):
    scraped = '{namespace="agents", job="wakeline-runtime", '
    case = {
        "interval": "1m",
        "input_series": [{"series": name.replace("{", scraped), "values": values} for name, values in series.items()],
        "promql_expr_test": [{"expr": expression, "eval_time": "30m", "exp_samples": samples}],
    }
    (folder / "test.yaml").write_text(yaml.safe_dump({"rule_files": [str(RULES_FILE)], "tests": [case]}))
    run(promtool(), "test", "rules", folder / "test.yaml")


def test_the_rules_are_valid_and_each_alert_has_a_fault_here():
    run(promtool(), "check", "rules", RULES_FILE)
    assert {alert for alert, _ in FAULTS} == {None, *ALERTS}


@pytest.mark.parametrize(("alert", "fault"), FAULTS)
def test_a_fault_fires_its_alert_and_no_other(tmp_path, alert, fault):
    firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else []
    evaluate(tmp_path, HEALTHY | fault, 'count by (alertname) (ALERTS{alertstate="firing"})', firing)


def test_the_runtime_scales_on_what_waits_once_and_on_what_each_replica_holds(tmp_path):
    series = {f'wakeline_work_due{{kind="execution", pod="{pod}"}}': "7x30" for pod in "ab"}
    series |= {f'wakeline_work_held{{kind="execution", pod="{pod}"}}': "100x30" for pod in "ab"}
    evaluate(tmp_path, series, "sum(wakeline:executions_wanted)", [{"labels": "{}", "value": 207}])
