"""The chart's own pods, run as local processes, do the main job."""

import json
import subprocess
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

import wakeline
from tests.deploy.chart_files import ALERTS, PANEL_QUERIES, RULES_FILE
from tests.deploy.cluster.control_plane import NAMESPACE, RELEASE, background
from tests.deploy.cluster.fetch_tools import installed, node_example, tool
from tests.deploy.cluster.install_by_the_docs import MODELS, ClusterTenant, Installation, headless
from tests.support.sql import sql
from tests.support.waiting import eventually
from wakeline.history.v1.service_pb2 import CreateSessionRequest
from wakeline_chassis.services import EVERY_SERVICE, SERVICES, SESSION_HISTORY
from wakeline_cli.host.ports import LOOPBACK, PortClaims

APPEND = "wakeline.history.v1.SessionHistoryService.AppendEntries"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("cluster")) as installation:
        yield installation.start()
        assert not installation.kubelet.failures, installation.kubelet.failures[0]


@pytest.fixture(scope="module")
def review(cluster):
    with ClusterTenant(cluster, cluster.sandbox, name="acme") as review:
        review.pull = review.connect().open()
        review.record = review.run(review.completed(review.pull))
        yield review


def appends(cluster, pod):
    families = text_string_to_metric_families(cluster.kubelet.http.get(pod.url("/metrics")).text)
    served = {"method": APPEND, "status": "OK"}
    return sum(
        s.value for family in families for s in family.samples if (s.name, s.labels) == ("wakeline_calls_total", served)
    )


def test_two_first_migrations_at_once_both_succeed(cluster):
    assert [(status.get("succeeded"), status.get("failed")) for status in cluster.first_migrations] == [(1, None)] * 2


def test_a_review_is_published_once_and_recorded(cluster, review):
    published = cluster.sandbox.published(review.pull)
    (summary,), (findings,), (check,) = published.comments, published.reviews, published.checks
    assert (len(findings.comments), check.conclusion) == (3, "failure")
    assert f"{cluster.values['publicUrl']}/runs/{review.record.run_id}" in summary.body
    assert review.record.usage.total.complete


def test_the_runtime_spreads_its_calls_and_only_its_models_go_through_the_proxy(cluster, review):
    assert all(appends(cluster, pod) for pod in cluster.kubelet.ready(SESSION_HISTORY.name))
    assert cluster.proxy.asked == {MODELS}


def test_each_service_works_in_a_database_of_its_own(cluster, review):
    sessions = "SELECT DISTINCT datname, usename FROM pg_stat_activity WHERE usename LIKE '%\\_server'"
    assert {tuple(row) for row in sql(cluster.postgres_url, sessions)} == {
        (f"wakeline_{service.schema}", f"wakeline_{service.schema}_{service.schema}_server")
        for service in SERVICES.values()
    }


def test_one_trace_follows_the_review_from_its_webhook_to_its_publication(cluster, review):
    journey = [
        ("wakeline-github-publisher", "webhook"),
        ("wakeline-github-publisher", "deliveries"),
        ("wakeline-runtime", "wakeline.publisher.v1.TaskRequested"),
        ("wakeline-runtime", "execution"),
        ("wakeline-github-publisher", "wakeline.publisher.v1.GitHubPublisherService.SubmitReview"),
        ("wakeline-github-publisher", "publications"),
        ("wakeline-trajectory", "wakeline.publisher.v1.PublicationSettled"),
    ]

    def ancestry(span):
        parents = [
            each for each in cluster.collector.spans if (each.trace_id, each.span_id) == (span.trace_id, span.parent_id)
        ]
        return [*(ancestry(parents[0]) if parents else ()), (span.service, span.name)]

    def followed():
        ends = [span for span in cluster.collector.spans if (span.service, span.name) == journey[-1]]
        chains = [ancestry(end) for end in ends]
        assert journey in [list(dict.fromkeys(step for step in chain if step in journey)) for chain in chains], chains
        assert any(span.name == APPEND and span.trace_id == ends[0].trace_id for span in cluster.collector.spans)
        return True

    eventually(followed)


def test_the_ingress_shows_the_run_and_no_metrics(cluster, review):
    def get(host, path, **headers):
        return cluster.kubelet.http.get(cluster.ingress_url + path, headers={"host": host, **headers})

    console, page = urlsplit(cluster.values["publicUrl"]).hostname, f"/runs/{review.record.run_id}"
    shown = get(console, page, authorization=f"Bearer {review.token('admin', 'operator')}")
    assert shown.status_code == 200
    assert review.record.run_id in shown.text
    assert get(console, page).status_code == 401
    assert {get(host, "/metrics").status_code for host in (console, cluster.values["ingress"]["host"])} == {404}


def test_the_first_operator_reads_the_run_from_the_command_line(cluster, review):
    shown = cluster.run_in_cluster(
        "wakeline", "runs", "show", review.record.run_id, "--json", token=cluster.bootstrap_token
    )
    assert json.loads(shown)["session_id"] == review.record.session_id
    cluster.run_in_cluster("wakeline", "doctor", token=cluster.bootstrap_token)


def test_only_the_runtimes_account_is_the_platform(cluster, review):
    def create(account, *audiences):
        client = review.client(cluster.kubernetes.account_token(f"{RELEASE}-{account}", *audiences), tenant="acme")
        return client.history.CreateSession(CreateSessionRequest(session_id="by-account", owner="author"))

    assert create("runtime", "wakeline").session.owner == "author"
    with pytest.raises(wakeline.PermissionDenied):
        create("trajectory", "wakeline")
    with pytest.raises(wakeline.Unauthenticated):
        create("runtime")


def test_the_node_example_spreads_its_calls_streams_and_reads_errors(cluster, review):
    folder, node, pods = node_example(), installed("node").resolve(), cluster.kubelet.ready(SESSION_HISTORY.name)
    before = [appends(cluster, pod) for pod in pods]

    printed = cluster.run_in_cluster(
        node, folder / "examples/node/main.js", token=review.token("author"), files=[folder, node]
    )

    assert printed.splitlines()[1:] == [
        "watched 1: What is 6 \N{MULTIPLICATION SIGN} 7?",
        "watched 2: 42.",
        "watched 3: And halved?",
        "watched 4: 21.",
        "refused SESSION_NOT_FOUND",
        "invalid page_size: must be at least 0",
    ]
    assert all(appends(cluster, pod) > count for pod, count in zip(pods, before, strict=True))


@pytest.mark.parametrize("service", SERVICES.values(), ids=SERVICES)
def test_grpcurl_describes_and_calls_by_reflection(cluster, review, service):
    token = review.token("admin", "operator")

    def grpcurl(*arguments):
        flags = "-cacert", cluster.authority.file, "-H", f"authorization: Bearer {token}"
        return cluster.run_in_cluster(
            tool("grpcurl"), *flags, headless(service), *arguments, token=token, files=[tool("grpcurl")]
        )

    names = [name for name in grpcurl("list").split() if name.startswith("wakeline.")]
    assert len(names) >= 2
    assert all("rpc " in grpcurl("describe", name) for name in names)
    assert json.loads(grpcurl("wakeline.tenants.v1.TenantSettingsService/GetTenantSettings"))["settings"]["etag"]


def test_prometheus_has_data_for_every_panel_and_no_alert(cluster, review, tmp_path):
    scrapes = [
        {
            "job_name": f"wakeline-{name}",
            "scheme": "https",
            "tls_config": {"ca_file": str(cluster.authority.file)},
            "static_configs": [
                {"targets": [urlsplit(pod.url("")).netloc], "labels": {"namespace": NAMESPACE}}
                for pod in cluster.kubelet.ready(name)
            ],
        }
        for name in EVERY_SERVICE
    ]
    intervals = {"scrape_interval": "2s", "evaluation_interval": "2s"}
    config = {"global": intervals, "rule_files": [str(RULES_FILE)], "scrape_configs": scrapes}
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))
    with PortClaims() as ports:
        address = f"{LOOPBACK}:{ports.claim()}"

        def query(text):
            with suppress(httpx.TransportError):
                answer = cluster.kubelet.http.post(f"http://{address}/api/v1/query", data={"query": text})
                assert answer.is_success, answer.text
                return answer.json()["data"]["result"]

        with background(tmp_path, tool("prometheus"), f"--web.listen-address={address}"):
            for text in ("sum(up) == 10", "wakeline:executions_wanted == 0", *PANEL_QUERIES):
                eventually(lambda text=text: query(text.replace("$namespace", NAMESPACE)), timeout=90)
            assert query(f'ALERTS{{alertname=~"{"|".join(a for a in ALERTS if a != "WakelineLatencyHigh")}"}}') == []


def test_no_call_fails_in_an_upgrade_and_calls_reach_a_replica_that_is_added(cluster, review):
    script, own = (
        Path(__file__).parents[1] / "cluster" / "appending_client.py",
        cluster.values["services"][SESSION_HISTORY.name],
    )
    program = cluster.client_in_cluster("python", script, token=review.token("author"), files=[script])
    old = cluster.kubelet.ready(SESSION_HISTORY.name)
    before = sum(appends(cluster, pod) for pod in old)

    def every_replica_serves(count):
        cluster.wait_for_replicas({SESSION_HISTORY.name: count})
        pods = cluster.kubelet.ready(SESSION_HISTORY.name)
        eventually(lambda: client.poll() is not None or all(appends(cluster, pod) for pod in pods), timeout=90)

    with subprocess.Popen(**program, **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)) as client:
        eventually(lambda: sum(appends(cluster, pod) for pod in old) > before, timeout=90)
        own["podAnnotations"] = {"version": "next"}
        cluster.helm("upgrade")
        eventually(lambda: [pod.exit_code for pod in old] == [0, 0], timeout=300)
        every_replica_serves(2)
        cluster.kubernetes.kubectl("scale", f"deployment/{RELEASE}-{SESSION_HISTORY.name}", "--replicas=3")
        every_replica_serves(3)
        printed, errors = client.communicate(timeout=90)

    assert client.returncode == 0, errors
    acknowledged, stored = printed.split()
    assert acknowledged == stored
