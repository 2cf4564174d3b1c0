"""Tests the manifests that the Helm chart renders, and that a real Kubernetes API server accepts them."""

import importlib
from urllib.parse import urlsplit

import pytest
import yaml

from tests.deploy.chart_files import CHART, ROOT, RULES
from tests.deploy.cluster.control_plane import NAMESPACE, RELEASE, ControlPlane
from tests.deploy.cluster.fake_kubelet import selects
from tests.deploy.cluster.fetch_tools import run, tool
from tests.deploy.cluster.install_by_the_docs import EXAMPLE_VALUES
from wakeline_chassis.services import EVERY_SERVICE, SERVICES
from wakeline_chassis.settings import HttpSettings

ENDPOINTS = ("webhooks", "mcp", "otlp", "otlpGrpc", "console")
# They need an operator's schema.
FOREIGN_KINDS = {"Certificate", "PodMonitor", "PrometheusRule"}
OUTSIDE_AGENT = '[profiles.coder]\ncommand = ["agent"]\n'

LEAST = {"image": {"repository": "wakeline"}, "platformName": "least", "issuers": EXAMPLE_VALUES["issuers"]}
MOST = EXAMPLE_VALUES | {
    "image": {"repository": "wakeline", "digest": f"sha256:{'0' * 64}", "pullSecrets": ["registry"]},
    "bootstrapPublicKey": "-----BEGIN PUBLIC KEY-----\nAA==\n-----END PUBLIC KEY-----\n",
    "proxy": {"secret": "proxy"},
    "tracing": {"endpoint": "http://collector.observability.svc:4317"},
    "runtime": EXAMPLE_VALUES["runtime"]
    | {
        "agents": (ROOT / "deploy" / "agents.example.toml").read_text(),
        "workspaces": {"existingClaim": "workspaces"},
        "processes": {"enabled": True, "appArmorProfile": "bubblewrap"},
        "scaleOnExecutions": {"enabled": True},
    },
    "defaults": {"settings": {"TENANT_CALLS_PER_SECOND": 1_000_000}, "podLabels": {"team": "platform"}},
    "services": {"console": {"autoscaling": {"enabled": False}, "settings": {"TENANT_CALLS_PER_SECOND": 5}}},
    "ingress": {"className": "public", "host": "api.example.com", "tlsSecret": "public-tls"}
    | {endpoint: {"enabled": True} for endpoint in ENDPOINTS},
}
ROUTED = {"gateways": [{"name": "public", "namespace": "gateways"}], "host": "api.example.com"}
UNMASKED = {"processes": {"enabled": True, "unmaskedProc": True}}
NEWEST = "--kube-version=1.34.0"
ALONE = LEAST | {"services": {name: {"enabled": name == "trajectory"} for name in EVERY_SERVICE}}


@pytest.fixture(scope="module")
def kubernetes(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("kubernetes")) as kubernetes:
        kubernetes.start()
        for name in ("default", *(f"{RELEASE}-{name}" for name in EVERY_SERVICE)):
            kubernetes.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})
        yield kubernetes


@pytest.fixture(scope="module")
def most(kubernetes):
    return kubernetes.render(MOST)


def of_kind(objects, kind):
    return {each["metadata"]["name"].removeprefix(f"{RELEASE}-"): each for each in objects if each["kind"] == kind}


def templates(objects):
    return {
        name: each["spec"]["template"]
        for name, each in (of_kind(objects, "Deployment") | of_kind(objects, "Job")).items()
    }


def pods(objects):
    """The API server only warns about a Deployment that breaks the level. It refuses the Pod."""
    return [
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": each["spec"]}
        for name, each in templates(objects).items()
    ]


def variables(template):
    return {each["name"]: each.get("value") or each["valueFrom"] for each in template["spec"]["containers"][0]["env"]}


def test_helm_lint_finds_nothing():
    run(tool("helm"), "lint", "--strict", CHART, "--values", ROOT / "deploy" / "examples" / "values.yaml")


@pytest.mark.parametrize("values", [LEAST, MOST, ALONE], ids=["least", "most", "one service alone"])
def test_the_api_server_admits_everything_under_the_restricted_level(kubernetes, values):
    objects = [each for each in kubernetes.render(values) if each["kind"] not in FOREIGN_KINDS]
    kubernetes.apply(*objects, *pods(objects), flags=["--dry-run=server", "--validate=strict"])


def test_that_level_refuses_only_the_unmasked_proc_of_a_runtime_with_bubblewrap(kubernetes):
    objects = kubernetes.render(LEAST | {"runtime": UNMASKED}, NEWEST)
    refused = kubernetes.apply(*pods(objects), flags=["--dry-run=server"], check=False)
    (line,) = refused.stderr.splitlines()
    assert 'pods "runtime" is forbidden: violates PodSecurity "restricted:latest": procMount' in line


def test_an_unmasked_proc_needs_kubernetes_1_33_and_nothing_else_does(kubernetes):
    refused = kubernetes.helm("template", LEAST | {"runtime": UNMASKED}, "--kube-version=1.32.9-eks-1", check=False)
    assert "unmaskedProc needs Kubernetes 1.33" in refused.stderr
    assert kubernetes.render(MOST, "--kube-version=1.30.0")
    confirmed = UNMASKED | {"workspaces": {"existingClaim": "cephfs", "claimSupportsIdmap": True}}
    objects = kubernetes.render(LEAST | {"runtime": confirmed}, "--kube-version=1.33.0-gke.1")
    assert templates(objects)["runtime"]["spec"]["hostUsers"] is False


def test_each_service_has_objects_and_secrets_of_its_own(kubernetes):
    objects = kubernetes.render(LEAST)
    for kind in ("Deployment", "ServiceAccount", "HorizontalPodAutoscaler", "PodDisruptionBudget"):
        assert set(of_kind(objects, kind)) == set(EVERY_SERVICE)
    assert set(of_kind(objects, "NetworkPolicy")) == {*EVERY_SERVICE, "migrate"}
    assert not of_kind(objects, "Ingress")
    for name, service in EVERY_SERVICE.items():
        template = templates(objects)[name]
        keys = [value["secretKeyRef"] for value in variables(template).values() if "secretKeyRef" in value]
        own = {("database", "server-url"), ("database", "worker-url"), ("broker", "url")} if name in SERVICES else set()
        assert {(key["name"].removeprefix(f"{RELEASE}-{name}-"), key["key"]) for key in keys} == own
        assert template["spec"]["containers"][0]["ports"][0]["containerPort"] == service.http_port


@pytest.mark.parametrize("service", EVERY_SERVICE.values(), ids=EVERY_SERVICE)
def test_every_variable_is_a_setting_and_no_required_one_is_missing(kubernetes, service):
    module = importlib.import_module(f"{service.package}.settings")
    (settings,) = [each for each in vars(module).values() if getattr(each, "__module__", "") == module.__name__]
    assert issubclass(settings, HttpSettings)
    given = variables(templates(kubernetes.render(EXAMPLE_VALUES))[service.name])
    names = {name.removeprefix("WAKELINE_").lower() for name in given if name.startswith("WAKELINE_")}
    assert (
        {name for name, field in settings.model_fields.items() if field.is_required()}
        <= names
        <= set(settings.model_fields)
    )


def test_a_services_own_values_come_before_the_defaults(most):
    rates = {
        name: variables(templates(most)[name])["WAKELINE_TENANT_CALLS_PER_SECOND"] for name in ("console", "runtime")
    }
    assert rates == {"console": "5", "runtime": "1000000"}
    assert set(of_kind(most, "HorizontalPodAutoscaler")) == set(SERVICES)
    assert of_kind(most, "Deployment")["console"]["spec"]["replicas"] == 2
    assert of_kind(most, "ConfigMap")["runtime-agents"]["data"]["agents.toml"] == MOST["runtime"]["agents"]


def test_the_runtime_scales_on_the_rule_that_the_chart_ships(most):
    scalers = of_kind(most, "HorizontalPodAutoscaler")
    external = {
        name: m["external"]["metric"]["name"]
        for name in scalers
        for m in scalers[name]["spec"]["metrics"]
        if "external" in m
    }
    (group,) = of_kind(most, "PrometheusRule")[RELEASE]["spec"]["groups"]
    assert group["rules"] == RULES
    assert external == {"runtime": RULES[0]["record"].replace(":", "_")}


def test_an_ingress_exposes_only_the_public_paths(most):
    routes = {
        (rule["host"], path["path"], path["pathType"] == "Prefix", path["backend"]["service"]["name"])
        for ingress in of_kind(most, "Ingress").values()
        for rule in ingress["spec"]["rules"]
        for path in rule["http"]["paths"]
    }
    api = MOST["ingress"]["host"]
    assert routes == {
        (api, "/webhooks/github", False, f"{RELEASE}-github-publisher"),
        (api, "/mcp", False, f"{RELEASE}-github-publisher"),
        (api, "/v1/traces", False, f"{RELEASE}-trajectory"),
        (api, "/v1/logs", False, f"{RELEASE}-trajectory"),
        (api, "/opentelemetry.proto.collector.logs.v1.LogsService/Export", False, f"{RELEASE}-trajectory"),
        (api, "/opentelemetry.proto.collector.trace.v1.TraceService/Export", False, f"{RELEASE}-trajectory"),
        (urlsplit(MOST["publicUrl"]).hostname, "/", True, f"{RELEASE}-console"),
    }


@pytest.mark.parametrize("policy", [{}, {"from": {"ingress": None}, "to": {"dns": None}}], ids=["default", "removed"])
def test_a_gateway_gets_routes_instead_of_ingresses_and_its_pods_are_admitted(kubernetes, policy):
    exposed = {"ingress": ROUTED | {"webhooks": {"enabled": True}}, "networkPolicy": policy}
    objects = kubernetes.render(LEAST | exposed)

    assert not of_kind(objects, "Ingress")
    assert not of_kind(objects, "BackendTLSPolicy")
    (route,) = of_kind(objects, "HTTPRoute").values()
    assert route["spec"]["parentRefs"] == ROUTED["gateways"]
    gateway = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "gateways"}},
        "podSelector": {"matchLabels": {"gateway.networking.k8s.io/gateway-name": "public"}},
    }
    admitted = {
        (name, port["port"])
        for name, each in of_kind(objects, "NetworkPolicy").items()
        for rule in each["spec"].get("ingress") or ()
        for port in rule["ports"]
        if gateway in rule["from"]
    }
    assert admitted == {(name, EVERY_SERVICE[name].http_port) for name in ("github-publisher", "console")}


def test_the_console_may_reach_the_identity_provider_only_if_it_signs_people_in(kubernetes, most):
    def ports(objects):
        rules = of_kind(objects, "NetworkPolicy")["console"]["spec"]["egress"]
        return {port["port"] for rule in rules for port in rule["ports"]}

    assert 443 in ports(most)
    assert 443 not in ports(kubernetes.render(LEAST))


def test_the_network_policies_allow_the_calls_that_the_settings_name_and_no_others(most):
    policies, labels = (
        of_kind(most, "NetworkPolicy"),
        {name: each["metadata"]["labels"] for name, each in templates(most).items()},
    )

    def allowed(name, direction, side):
        return {
            (other, port["port"])
            for rule in policies[name]["spec"].get(direction, ())
            for peer in rule.get(side, ())
            for other in labels
            if "podSelector" in peer and selects(peer["podSelector"]["matchLabels"], labels[other])
            for port in rule["ports"]
        }

    named = set()
    for caller, template in templates(most).items():
        for value in variables(template).values():
            if isinstance(value, str) and f".{NAMESPACE}.svc.cluster.local:" in value:
                url = urlsplit(value if "//" in value else f"//{value}")
                named.add(
                    (
                        caller,
                        url.hostname.partition(".")[0].removeprefix(f"{RELEASE}-").removesuffix("-headless"),
                        url.port,
                    )
                )

    assert len(named) == 8
    assert {(name, *callee) for name in labels for callee in allowed(name, "egress", "to")} == named
    assert {(caller, name, port) for name in labels for caller, port in allowed(name, "ingress", "from")} == named


def test_an_empty_list_of_peers_admits_nobody(kubernetes):
    closed = {"from": {"ingress": [], "monitoring": [], "clients": []}}
    for policy in of_kind(kubernetes.render(MOST | {"networkPolicy": closed}), "NetworkPolicy").values():
        assert all(rule["from"] for rule in policy["spec"].get("ingress") or ())


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"image": {"repository": ""}}, "/image/repository"),
        ({"replicas": 3}, "'replicas' not allowed"),
        ({"platformName": ""}, "Set platformName"),
        ({"issuers": []}, "Set issuers or bootstrapPublicKey"),
        ({"issuers": [{"issuer": "a", "audience": "b"}]}, "jwks_url"),
        ({"bootstrapPublicKey": "-----BEGIN PRIVATE KEY-----"}, "/bootstrapPublicKey"),
        ({"publicUrl": "https://example.com/wakeline"}, "/publicUrl"),
        ({"proxy": {"url": "http://user:password@proxy:3128"}}, "/proxy/url"),
        ({"ingress": {"grpc": {"enabled": True}}}, "'grpc' not allowed"),
        ({"ingress": {"webhooks": {"enabled": True}}}, "needs ingress.host"),
        ({"ingress": {"console": {"enabled": True}}}, "needs publicUrl"),
        ({"ingress": ROUTED | {"otlp": {"enabled": True}}, "tls": {"enabled": True}}, "privateCa.configMap"),
        ({"signIn": {"enabled": True}}, "signIn needs publicUrl"),
        ({"signIn": {"enabled": True}, "publicUrl": "https://example.com"}, "needs signIn.image"),
        ({"signIn": {"enabled": True, "issuer": "https://other.example.com"}}, "identity provider in issuers"),
        ({"runtime": UNMASKED | {"workspaces": {"existingClaim": "efs"}}}, "cannot mount NFS"),
        ({"runtime": UNMASKED, "defaults": {"volumes": [{"name": "data", "nfs": {"path": "/"}}]}}, "the volume data"),
        ({"defaults": {"settings": {"DATABASE_URL": "postgresql://"}}}, "DATABASE_URL"),
        ({"services": {"trajectory": {"enabled": False}}}, "calls trajectory"),
        ({"services": {"runtime": {"replicas": {"min": 9}}}}, "replicas.min is above"),
        ({"runtime": {"agents": "[profiles"}}, "not TOML"),
        ({"runtime": {"agents": OUTSIDE_AGENT}}, "coder runs processes"),
        ({"runtime": {"agents": "\ufeff\r\n" + OUTSIDE_AGENT.replace("\n", "\r\n")}}, "coder runs processes"),
        ({"runtime": {"agents": '[profiles.coder.modes.work]\nworkspace = ["run_*"]'}}, "coder runs processes"),
        (
            {"runtime": {"agents": '[mcp_servers.db]\ncommand = ["db"]\n[profiles.coder.modes.work]\ndb = ["*"]'}},
            "coder runs processes",
        ),
    ],
)
def test_bad_values_are_refused_by_name(kubernetes, values, cause):
    refused = kubernetes.helm("template", LEAST | values, NEWEST, check=False)
    assert refused.returncode
    assert cause in refused.stderr


def test_a_profile_that_only_reads_files_needs_no_processes(kubernetes):
    agents = """
        mcp_servers.docs.url = "https://docs.example.test"
        profiles.reader.modes.read = { workspace = ["read_*"], docs = ["*"] }
    """
    values = LEAST | {"runtime": {"agents": agents, "processes": {"allowLocal": True}}}
    runtime = templates(kubernetes.render(values))["runtime"]
    assert variables(runtime)["WAKELINE_ALLOW_LOCAL_PROCESSES"] == "false"
    assert "seccompProfile" not in runtime["spec"]["containers"][0]["securityContext"]


def test_the_examples_for_the_operators_name_only_secrets_that_one_of_them_makes():
    files = [path for path in (ROOT / "deploy" / "examples").glob("*.yaml") if path.name != "values.yaml"]
    objects = [each for path in files for each in yaml.safe_load_all(path.read_bytes())]
    made = {each["spec"]["secretName"] for each in of_kind(objects, "Certificate").values()}
    postgres, rabbitmq = of_kind(objects, "Cluster")["postgres"], of_kind(objects, "RabbitmqCluster")["rabbitmq"]
    assert {*postgres["spec"]["certificates"].values(), rabbitmq["spec"]["tls"]["secretName"]} <= made
