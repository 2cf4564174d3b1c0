"""Wakeline, installed by the steps of docs/operations.md."""

import os
import secrets
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest import mock

import httpx
import yaml
from cryptography.fernet import Fernet

import wakeline
from tests.deploy.chart_files import ROOT
from tests.deploy.cluster.certificate_authority import Authority
from tests.deploy.cluster.control_plane import API_SERVER, NAMESPACE, RELEASE, ControlPlane, background
from tests.deploy.cluster.external_services import Collector, IngressController, Issuer, Proxy, serving
from tests.deploy.cluster.fake_kubelet import Kubelet
from tests.deploy.cluster.fetch_tools import image_prefix, installed, run
from tests.deploy.run_pgbouncer import running_pooler
from tests.support import postgres_and_rabbitmq as support
from tests.support.tenant import Tenant
from tests.support.waiting import eventually
from wakeline_chassis.services import EVERY_SERVICE, SERVICES
from wakeline_cli.embedded.rabbitmq import RabbitMQ
from wakeline_cli.host.files import make_private_folder, write_private
from wakeline_cli.host.ports import LOOPBACK, PortClaims
from wakeline_sandbox.client import SandboxClient

EXAMPLE_VALUES = yaml.safe_load((ROOT / "deploy" / "examples" / "values.yaml").read_bytes())
OUTSIDE = "outside.example.test"
MODELS = "models.example.test"
_AGENTS = f"""
[providers.stand-in]
base_url = "http://{MODELS}/v1"
api_key_env = "MODEL_KEY"
simulated = true
price = {{ input = "2.00", output = "8.00" }}

[profiles.reviewer]
provider = "stand-in"
model = "stand-in"
"""


def headless(service):
    return f"{RELEASE}-{service.name}-headless.{NAMESPACE}.svc.cluster.local:{service.grpc_port}"


class Installation(ExitStack):
    replicas = 2

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.authority = Authority(folder, "private")
        self.issuer, self.collector = Issuer(), Collector()
        self.token = self.issuer.token
        self._outside = self.authority.issue(OUTSIDE)
        self._ports = self.enter_context(PortClaims())

    def start(self):
        self.start_servers()
        self.prepare()
        self.install()
        return self

    def start_servers(self):
        self.kubernetes = self.enter_context(ControlPlane(make_private_folder(self.folder / "kubernetes")))
        with ThreadPoolExecutor() as threads:
            for started in [*map(threads.submit, (self.kubernetes.start, self._start_datastores, image_prefix))]:
                started.result()
        self.kubernetes.start_controllers()

    def prepare(self):
        hosts = {name: [LOOPBACK] for name in ("localhost", API_SERVER, OUTSIDE)}
        self.kubelet = Kubelet(self.kubernetes, self.folder, self.authority.trust, hosts)
        self._provision()
        self._add_keys()
        self.values = self._values()
        self.enter_context(mock.patch.dict(os.environ, WAKELINE_CA_FILE=str(self.authority.file)))

    def install(self):
        self.enter_context(self.kubelet)
        self.first_migrations = self._migrate_twice_at_once()
        self.helm("install")
        self.wait_for_replicas(dict.fromkeys(EVERY_SERVICE, self.replicas))

    def helm(self, verb):
        result = self.kubernetes.helm(verb, self.values, "--timeout=5m", check=False)
        assert not self.kubelet.failures, self.kubelet.failures[0]
        assert result.returncode == 0, result.stderr
        assert "PodSecurity" not in result.stderr

    def wait_for_replicas(self, counts):
        def settled():
            return {name: len(self.kubelet.ready(name)) for name in counts} == counts

        eventually(lambda: self.kubelet.failures or settled(), timeout=400)
        assert not self.kubelet.failures, self.kubelet.failures[0]

    def client_in_cluster(self, *argv, token, files=()):
        """The arguments for `subprocess` that run a program as a pod of the user's own. It also sees `files`."""
        image, ca = self.kubelet.image, self.authority.file
        variables = {service.address_variable: headless(service) for service in SERVICES.values()}
        variables |= {"WAKELINE_TOKEN": token, "WAKELINE_CA_FILE": str(ca)}
        mounts = [(path, path, True) for path in (ca, *files)]
        return {"args": image.command(argv, mounts), "env": image.environment | variables, "text": True}

    def run_in_cluster(self, *argv, **options):
        result = subprocess.run(**self.client_in_cluster(*argv, **options), capture_output=True, timeout=120)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def _start_datastores(self):
        installed("pgbouncer")
        folder, self._amqps = make_private_folder(self.folder / "datastores"), self._ports.claim()
        with mock.patch.object(support, "RabbitMQ", _with_tls(self._amqps, self._outside)):
            self.servers = self.enter_context(support.running_servers(folder))
        self.postgres_url = self.servers.create_database("wakeline")
        pooler = running_pooler(self.postgres_url, folder, backends=4, certificate=self._outside)
        self._pooler = f"{OUTSIDE}:{self.enter_context(pooler)}"

    def _provision(self):
        administrators = {
            "WAKELINE_POSTGRES_URL": self.postgres_url,
            "WAKELINE_RABBITMQ_MANAGEMENT_URL": self.servers.rabbitmq_management_url,
            "WAKELINE_RABBITMQ_URL": f"amqps://{OUTSIDE}:{self._amqps}/production",
        }
        flags = "--seed", self.folder / "seed", "--separate-databases", "--postgres-address", self._pooler
        printed = run(image_prefix() / "bin" / "wakeline", "provision", *flags, env=administrators).stdout
        self.kubernetes.kubectl("apply", "--filename=-", input=printed)

    def _add_keys(self):
        keys = {f"{RELEASE}-encryption-keys": {"keys": Fernet.generate_key().decode()}, "models": {"key": "made-up"}}
        for name in EVERY_SERVICE:
            hosts = [f"{RELEASE}-{name}{kind}.{NAMESPACE}.svc.cluster.local" for kind in ("", "-headless")]
            issued = self.authority.issue(*hosts, *self.kubelet.addresses)
            keys[f"{RELEASE}-{name}-tls"] = {"tls.crt": issued.pem, "tls.key": issued.key, "ca.crt": self.authority.pem}
        for name, data in keys.items():
            self.kubernetes.post("secrets", body={"metadata": {"name": name}, "stringData": data})
        self.kubernetes.post(
            "configmaps", body={"metadata": {"name": "wakeline-ca"}, "data": {"ca.crt": self.authority.pem}}
        )

    def _values(self):
        """The example's, with this machine's addresses, and without the objects that need an operator."""
        keys_url = f"https://{OUTSIDE}:{self.enter_context(serving(self.issuer, self._outside))}/keys"
        self.issuer_values = EXAMPLE_VALUES["issuers"][0] | {"issuer": Issuer.NAME, "jwks_url": keys_url}
        exposed = self._expose()
        sandbox = self._start_sandbox()
        self.proxy = Proxy(self.kubelet.http, {MODELS: sandbox})
        return EXAMPLE_VALUES | {
            **exposed,
            "bootstrapPublicKey": self._bootstrap(),
            "cluster": {"apiServer": f"https://{API_SERVER}:{self.kubernetes.port}", "listenHost": "$(POD_IP)"},
            "tls": {"enabled": True},
            "proxy": {"url": f"http://{OUTSIDE}:{self.enter_context(serving(self.proxy))}", "bypass": [OUTSIDE]},
            "tracing": {"endpoint": f"https://{OUTSIDE}:{self.enter_context(self.collector.serving(self._outside))}"},
            "githubPublisher": {"githubApiUrls": [f"http://{sandbox}/api/v3"]},
            "runtime": {"agents": _AGENTS, "keys": {"MODEL_KEY": {"secret": "models", "key": "key"}}},
            "services": {
                "session-history": {"settings": {"MAX_CONNECTION_AGE_SECONDS": 10}},
                "github-publisher": {"settings": {"WRITE_INTERVAL_SECONDS": 0}},
            },
            "monitoring": {"dashboard": {"enabled": True}},
        }

    def _expose(self):
        """Sets `ingress_url`, and returns the values for Ingresses behind a stand-in for their controller."""
        ingress = self.enter_context(serving(IngressController(self.kubelet, EXAMPLE_VALUES["ingress"]["host"])))
        self.ingress_url = f"http://{LOOPBACK}:{ingress}"
        return {"issuers": [self.issuer_values], "signIn": {}, "ingress": EXAMPLE_VALUES["ingress"] | {"gateways": []}}

    def _bootstrap(self):
        home = self.folder / "bootstrap"
        claims = "--tenant", "acme", "--user", "admin", "--role", "operator"
        signed = run(image_prefix() / "bin" / "wakeline", "token", *claims, env={"WAKELINE_HOME": str(home)})
        self.bootstrap_token = signed.stdout.strip()
        return run(installed("openssl"), "pkey", "-in", home / "local-platform/keys/signing.pem", "-pubout").stdout

    def _start_sandbox(self):
        folder, address, token = self.folder / "sandbox", f"{LOOPBACK}:{self._ports.claim()}", secrets.token_hex()
        settings = {"ADDRESS": address, "DIRECTORY": str(make_private_folder(folder)), "TOKEN": token}
        settings["WEBHOOK_URL"] = f"{self.ingress_url}/webhooks/github"
        env = {f"WAKELINE_SANDBOX_{name}": value for name, value in settings.items()} | {"PATH": os.environ["PATH"]}
        self.enter_context(background(folder, Path(sys.executable), "-m", "wakeline_sandbox", env=env))

        def answers():
            with suppress(httpx.TransportError):
                return self.kubelet.http.get(f"http://{address}/healthz").is_success

        eventually(answers, timeout=120)
        self.sandbox = self.enter_context(SandboxClient(f"http://admin:{token}@{address}"))
        return address

    def _migrate_twice_at_once(self):
        """Runs two migration Jobs at once on empty schemas, and returns each Job's status."""
        (job,) = [each for each in self.kubernetes.render(self.values) if each["kind"] == "Job"]
        names = ("migrate-one", "migrate-other")
        self.kubernetes.apply(*({**job, "metadata": {"name": name}} for name in names))

        def ended():
            statuses = [self.kubernetes.get("jobs", name)["status"] for name in names]
            return all(status.get("succeeded") or status.get("failed") for status in statuses) and statuses

        statuses = eventually(lambda: self.kubelet.failures or ended(), timeout=300)
        assert not self.kubelet.failures, self.kubelet.failures[0]
        return statuses


class ClusterTenant(Tenant):
    """Calls one replica of each service from outside, as through a forwarded port."""

    def client(self, token, **options):
        pods = {name: self.platform.kubelet.ready(name)[0] for name in SERVICES}
        addresses = {name: f"{pod.ip}:{pod.ports['grpc']}" for name, pod in pods.items()}
        return self.enter_context(wakeline.Client(addresses=addresses, token=token, **options))


def _with_tls(port, certificate):
    class RabbitMQWithTls(RabbitMQ):
        def _configure(self):
            super()._configure()
            settings = {
                "listeners.ssl.1": f"{LOOPBACK}:{port}",
                "ssl_options.certfile": self._folder / "tls.crt",
                "ssl_options.keyfile": self._folder / "tls.key",
            }
            config = (self._folder / "rabbitmq.conf").read_text()
            config += "".join(f"{name} = {value}\n" for name, value in settings.items())
            for name, text in {"tls.crt": certificate.pem, "tls.key": certificate.key, "rabbitmq.conf": config}.items():
                write_private(self._folder / name, text, self._account)

    return RabbitMQWithTls
