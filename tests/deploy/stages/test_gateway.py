"""The chart's routes behind a real Gateway controller (Traefik), with sign-in through a real oauth2-proxy."""

import os
import secrets
import sys
from contextlib import suppress
from pathlib import Path

import grpc
import httpx
import pytest
import yaml
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc
from playwright.sync_api import expect

from tests.console.browser import NO_BROWSER, chromium, chromium_path
from tests.deploy.chart_files import ROOT
from tests.deploy.cluster.control_plane import NAMESPACE, RELEASE, background
from tests.deploy.cluster.fetch_tools import oidc_provider, tool
from tests.deploy.cluster.install_by_the_docs import EXAMPLE_VALUES, ClusterTenant, Installation
from tests.support.entry_builders import History, user
from tests.support.waiting import eventually
from wakeline_chassis.services import EVERY_SERVICE
from wakeline_cli.host.files import make_private_folder
from wakeline_cli.host.ports import LOOPBACK

CRDS = os.environ.get("GATEWAY_API_CRDS")
CONSOLE_HOST, GRPC_HOST = "console.localhost", "otlp.localhost"
PEOPLE = {"admin": "platform-team", "stranger": "developers"}

pytestmark = [
    pytest.mark.skipif(not CRDS, reason="GATEWAY_API_CRDS does not name a folder of the Gateway API's standard CRDs"),
    pytest.mark.skipif(not chromium_path(), reason=NO_BROWSER),
]


class GatewayInstallation(Installation):
    # Pods share this machine's loopback, so only one oauth2-proxy can listen.
    replicas = 1

    def prepare(self):
        self.http_port, self.https_port = self._ports.claim(), self._ports.claim()
        self.kubernetes.kubectl("create", "--filename", CRDS)
        self.kubernetes.kubectl("wait", "--for=condition=Established", "crd", "--all")
        self.provider = self._start_provider()
        super().prepare()
        keys = {"client-secret": "made-up", "cookie-secret": secrets.token_hex(16)}
        self.kubernetes.post("secrets", body={"metadata": {"name": f"{RELEASE}-sign-in"}, "stringData": keys})

    def install(self):
        super().install()
        self._add_gateway()
        self._publish_endpoints()
        flags = [f"--entrypoints.{name}.address={LOOPBACK}:{port}" for name, port in self._listeners().items()]
        flags += [
            "--providers.kubernetesgateway",
            "--global.checknewversion=false",
            "--global.sendanonymoususage=false",
        ]
        folder = make_private_folder(self.folder / "traefik")
        self.enter_context(background(folder, tool("traefik"), *flags, env=self.kubernetes.environment))

        def routes():
            with suppress(httpx.TransportError):
                return self.kubelet.http.post(f"{self.ingress_url}/v1/traces").status_code not in (404, 500, 503)

        eventually(routes, timeout=120)

    def _expose(self):
        self.ingress_url = f"http://localhost:{self.http_port}"
        issuer = EXAMPLE_VALUES["issuers"][0] | {"issuer": self.provider, "jwks_url": f"{self.provider}/jwks"}
        return {
            "publicUrl": f"https://{CONSOLE_HOST}:{self.https_port}",
            "issuers": [self.issuer_values, issuer],
            "signIn": EXAMPLE_VALUES["signIn"] | {"issuer": self.provider, "refreshSeconds": 1},
            "defaults": {"replicas": {"min": 1}},
            "ingress": EXAMPLE_VALUES["ingress"]
            | {
                "gateways": [{"name": "wakeline"}],
                "host": "localhost",
                "mcp": {"enabled": True},
                "otlpGrpc": {"enabled": True, "host": GRPC_HOST},
            },
        }

    def _listeners(self):
        return {"http": self.http_port, "https": self.https_port}

    def _start_provider(self):
        port, folder = self._ports.claim(), make_private_folder(self.folder / "provider")
        url, env = f"http://{LOOPBACK}:{port}", {"PYTHONPATH": str(oidc_provider())}
        arguments = "-m", "oidc_provider_mock", "--host", LOOPBACK, "--port", port
        self.enter_context(background(folder, Path(sys.executable), *arguments, env=env))

        def add_people():
            with suppress(httpx.TransportError):
                return [
                    httpx.put(f"{url}/users/{name}", json={"org": "acme", "groups": [group]}, trust_env=False)
                    for name, group in PEOPLE.items()
                ]

        assert all(response.is_success for response in eventually(add_people, timeout=60))
        return url

    def _add_gateway(self):
        """Applies the example's Gateway, on this machine's ports and with a plain listener for the sandbox."""
        public = self.authority.issue(CONSOLE_HOST, GRPC_HOST)
        secret = {"type": "kubernetes.io/tls", "stringData": {"tls.crt": public.pem, "tls.key": public.key}}
        self.kubernetes.post("secrets", body={"metadata": {"name": "wakeline-public-tls"}, **secret})
        gateway = yaml.safe_load((ROOT / "deploy" / "examples" / "gateway.yaml").read_bytes())
        gateway["metadata"]["namespace"] = NAMESPACE
        gateway["spec"]["listeners"].append({"name": "http", "protocol": "HTTP"})
        for listener in gateway["spec"]["listeners"]:
            listener["port"] = self._listeners()[listener["name"]]
        gateway_class = {
            "apiVersion": gateway["apiVersion"],
            "kind": "GatewayClass",
            "metadata": {"name": gateway["spec"]["gatewayClassName"]},
            "spec": {"controllerName": "traefik.io/gateway-controller"},
        }
        self.kubernetes.apply(gateway_class, gateway)

    def _publish_endpoints(self):
        for name in EVERY_SERVICE:
            (pod,) = self.kubelet.ready(name)
            endpoints = {
                "apiVersion": "discovery.k8s.io/v1",
                "kind": "EndpointSlice",
                "metadata": {"name": name, "labels": {"kubernetes.io/service-name": f"{RELEASE}-{name}"}},
                # The API server refuses a loopback address under the type IPv4.
                "addressType": "FQDN",
                "endpoints": [{"addresses": [pod.ip], "conditions": {"ready": True}}],
                "ports": [{"name": port_name, "port": port} for port_name, port in pod.ports.items()],
            }
            self.kubernetes.apply(endpoints, flags=["--warnings-as-errors=false"])


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with GatewayInstallation(tmp_path_factory.mktemp("gateway")) as installation:
        yield installation.start()
        assert not installation.kubelet.failures, installation.kubelet.failures[0]


@pytest.fixture(scope="module")
def tenant(cluster):
    with ClusterTenant(cluster, cluster.sandbox, name="acme") as tenant:
        yield tenant


@pytest.fixture(scope="module")
def run(tenant):
    """A review whose webhook came through the Gateway."""
    return tenant.run(tenant.completed(tenant.connect().open()))


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def sign_in(browser, cluster, person, path):
    # Chromium does not know the test's CA.
    page = browser.new_context(base_url=cluster.values["publicUrl"], ignore_https_errors=True).new_page()
    # The provider's page links to a style sheet on the internet.
    page.route(lambda url: not url.startswith((cluster.provider, cluster.values["publicUrl"])), lambda r: r.abort())
    page.goto(path)
    assert page.url.startswith(cluster.provider)
    page.get_by_placeholder("sub").fill(person)
    page.get_by_role("button", name="Authorize").click()
    page.wait_for_url(path)
    return page


def test_the_controller_accepts_every_route_and_exposes_nothing_else(cluster):
    def conditions():
        routes = yaml.safe_load(cluster.kubernetes.kubectl("get", "httproutes", "-oyaml").stdout)["items"]
        parents = [parent for route in routes for parent in route.get("status", {}).get("parents", ())]
        return len(parents) == 5 and {(c["type"], c["status"]) for parent in parents for c in parent["conditions"]}

    assert eventually(conditions) == {("Accepted", "True"), ("ResolvedRefs", "True")}
    for path in ("/metrics", "/readyz", "/mcp/more", "/runs"):
        assert cluster.kubelet.http.get(cluster.ingress_url + path).status_code == 404
    assert cluster.kubelet.http.post(f"{cluster.ingress_url}/mcp", json={}).status_code == 401


def test_traces_arrive_over_grpc(cluster, tenant):
    trust = grpc.ssl_channel_credentials(cluster.authority.pem.encode())
    options = [("grpc.ssl_target_name_override", GRPC_HOST), ("grpc.enable_http_proxy", 0)]
    with grpc.secure_channel(f"{LOOPBACK}:{cluster.https_port}", trust, options) as channel:
        export, request = (
            trace_service_pb2_grpc.TraceServiceStub(channel).Export,
            trace_service_pb2.ExportTraceServiceRequest(),
        )
        export(request, metadata=[("authorization", f"Bearer {tenant.token('author')}")], timeout=30)
        with pytest.raises(grpc.RpcError) as refused:
            export(request, timeout=30)
    assert refused.value.code() == grpc.StatusCode.UNAUTHENTICATED


def test_a_link_from_a_review_signs_its_reader_in_and_shows_only_what_they_may_see(cluster, browser, run):
    path = f"/runs/{run.run_id}?from=a%20review&b=2"
    expect(sign_in(browser, cluster, "admin", path).locator("main")).to_contain_text(run.pull_request)
    expect(sign_in(browser, cluster, "stranger", path).locator("h1")).to_have_text("Nothing here")


def test_a_live_page_streams_and_a_form_is_accepted(cluster, browser, tenant):
    history = History(tenant.client(tenant.token("admin", "operator")))
    history.create("s")
    page = sign_in(browser, cluster, "admin", "/sessions/s")
    expect(page.locator("[data-pulse]")).to_have_text("Live")

    history.append(user("Sent through the gateway"))
    expect(page.locator("main")).to_contain_text("Sent through the gateway")

    page.goto("/launch")
    page.locator("textarea").fill("Hello")
    page.locator("textarea").press("Control+Enter")
    page.wait_for_url("**/executions/*")


def test_the_browser_never_gets_the_token_and_keeps_a_refreshed_cookie(cluster, browser):
    page = sign_in(browser, cluster, "admin", "/runs")

    def session_cookies():
        page.goto("/runs")
        return [cookie for cookie in page.context.cookies() if cookie["name"].startswith("_oauth2_proxy")]

    first = session_cookies()
    assert first
    assert all(cookie["secure"] and cookie["httpOnly"] for cookie in first)
    eventually(lambda: session_cookies() != first)
    hidden = page.goto("/oauth2/auth")
    assert (hidden.status, hidden.header_value("authorization")) == (404, None)

    page.goto("/oauth2/sign_out")
    assert page.url.startswith(cluster.provider)


def test_a_program_gets_a_refusal_instead_of_a_redirect_and_may_send_its_own_token(cluster, tenant):
    def get(**headers):
        return cluster.kubelet.http.get(f"{cluster.ingress_url}/runs", headers={"host": CONSOLE_HOST, **headers})

    assert get().status_code == 401
    assert get(cookie="_oauth2_proxy=made-up").status_code == 401
    assert get(authorization=f"Bearer {tenant.token('author')}").status_code == 200
