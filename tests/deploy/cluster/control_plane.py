"""A real etcd, API server and controller manager on loopback. There is no node."""

import json
import secrets
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import httpx
import yaml
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.deploy.chart_files import CHART
from tests.deploy.cluster.certificate_authority import Authority, private_pem
from tests.deploy.cluster.fetch_tools import run, tool
from tests.support.waiting import eventually
from wakeline_cli.host.ports import LOOPBACK, PortClaims

NAMESPACE = "agents"
RELEASE = "wakeline"
API_SERVER = "kubernetes.default.svc"

_CONTROLLERS = (
    "deployment,replicaset,job,serviceaccount,root-ca-cert-publisher,horizontalpodautoscaling,garbagecollector"
)
_GROUPS = {"jobs": "apis/batch/v1", "deployments": "apis/apps/v1", "ingresses": "apis/networking.k8s.io/v1"}


@contextmanager
def background(folder, program, *arguments, env=None):
    with (
        (folder / f"{program.name}.log").open("wb") as log,
        subprocess.Popen(
            [program, *map(str, arguments)], cwd=folder, env=env or {}, stdout=log, stderr=log, start_new_session=True
        ) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


class ControlPlane(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._folder = folder
        self.environment = {"KUBECONFIG": str(folder / "kubeconfig"), "HOME": str(folder)}

    def start(self):
        folder, ports, token = self._folder, self.enter_context(PortClaims()), secrets.token_hex()
        self.port, etcd, peer = ports.claim(), *(f"http://{LOOPBACK}:{ports.claim()}" for _ in range(2))
        url, authority = f"https://{LOOPBACK}:{self.port}", Authority(folder, "cluster")
        serving = authority.issue(API_SERVER, LOOPBACK)
        (folder / "accounts.key").write_text(private_pem(rsa.generate_private_key(65537, 2048)))
        (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        config = {
            "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": str(authority.file)}}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin", "namespace": NAMESPACE}}],
            "current-context": "test",
        }
        (folder / "kubeconfig").write_text(json.dumps({"apiVersion": "v1", "kind": "Config", **config}))
        (folder / "kubeconfig").chmod(0o600)
        self._run(
            "etcd",
            *(f"--{name}-urls={etcd}" for name in ("listen-client", "advertise-client")),
            *(f"--{name}-urls={peer}" for name in ("listen-peer", "initial-advertise-peer")),
            f"--initial-cluster=default={peer}",
        )
        self._run(
            "kube-apiserver",
            *(f"--etcd-servers={etcd}", f"--bind-address={LOOPBACK}", f"--secure-port={self.port}"),
            *(f"--advertise-address={LOOPBACK}", "--endpoint-reconciler-type=none"),
            *(f"--tls-cert-file={serving.pem_file}", f"--tls-private-key-file={serving.key_file}"),
            *("--token-auth-file=tokens.csv", "--authorization-mode=RBAC", "--service-cluster-ip-range=10.96.0.0/16"),
            f"--service-account-issuer=https://{API_SERVER}.cluster.local",
            *("--service-account-key-file=accounts.key", "--service-account-signing-key-file=accounts.key"),
        )
        headers = {"authorization": f"Bearer {token}"}
        self.http = self.enter_context(
            httpx.Client(base_url=url, headers=headers, verify=authority.trust, trust_env=False, timeout=60)
        )
        eventually(self._is_ready, timeout=180)
        levels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE, "labels": levels}})
        return self

    def start_controllers(self):
        self._run(
            "kube-controller-manager",
            *("--kubeconfig=kubeconfig", "--secure-port=0", "--leader-elect=false", "--root-ca-file=cluster.crt"),
            *(f"--controllers={_CONTROLLERS}", "--horizontal-pod-autoscaler-sync-period=3s"),
        )

    def kubectl(self, *arguments, **options):
        return run(tool("kubectl"), *arguments, env=self.environment, **options)

    def helm(self, verb, values, *arguments, **options):
        command = tool("helm"), verb, RELEASE, CHART, f"--namespace={NAMESPACE}", "--values=-", *arguments
        return run(*command, input=yaml.safe_dump(values), env=self.environment, **options)

    def render(self, values, *arguments):
        return [each for each in yaml.safe_load_all(self.helm("template", values, *arguments).stdout) if each]

    def apply(self, *objects, flags=(), **options):
        document = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        return self.kubectl("apply", "--filename=-", "--warnings-as-errors", *flags, input=document, **options)

    def path(self, resource, *rest):
        return "/".join(["", _GROUPS.get(resource, "api/v1"), "namespaces", NAMESPACE, resource, *rest])

    def get(self, resource, *rest):
        return self.http.get(self.path(resource, *rest)).raise_for_status().json()

    def post(self, resource, *rest, body):
        return self.http.post(self.path(resource, *rest), json=body).raise_for_status().json()

    def account_token(self, account, *audiences):
        return self.post("serviceaccounts", account, "token", body={"spec": {"audiences": audiences}})["status"][
            "token"
        ]

    def _run(self, name, *arguments):
        self.enter_context(background(self._folder, tool(name), *arguments))

    def _is_ready(self):
        with suppress(httpx.TransportError):
            return self.http.get("/readyz").is_success
