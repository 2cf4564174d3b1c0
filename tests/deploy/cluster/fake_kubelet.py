"""Stands in for a node: it starts the pods that the controllers create, probes them, names them and stops them."""

import random
import subprocess
import threading
import time
import traceback
from contextlib import suppress
from datetime import UTC, datetime

import httpx
import psutil

from tests.deploy.cluster.control_plane import NAMESPACE
from tests.deploy.cluster.fake_containers import Image, environment_of, fill_volume
from tests.deploy.cluster.fetch_tools import tool

_POLL_SECONDS = 0.5
_MAX_PODS = 40


def selects(selector, labels):
    return selector.items() <= labels.items()


class Kubelet:
    def __init__(self, kubernetes, folder, trust, outside_hosts):
        subnet = f"127.{random.SystemRandom().randrange(16, 250)}.{random.SystemRandom().randrange(250)}"
        self.addresses = [f"{subnet}.{number}" for number in range(1, _MAX_PODS + 1)]
        self.image = Image(folder / "etc", nameserver=f"{subnet}.253")
        self.http = httpx.Client(verify=trust, trust_env=False, timeout=30)
        self.kubernetes = kubernetes
        self.pods = {}
        self.failures = []
        self._folder = folder
        self._outside_hosts = outside_hosts
        self._hosts = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self.guarded, args=[self._watch])

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._thread.join()
        for pod in self.pods.values():
            pod.kill()
        self.http.close()

    def guarded(self, work):
        try:
            work()
        except Exception:
            self.failures.append(traceback.format_exc())

    def ready(self, component):
        return [pod for pod in list(self.pods.values()) if pod.is_ready and pod.component == component]

    def _watch(self):
        while not self._closing.wait(_POLL_SECONDS):
            listed = {each["metadata"]["name"]: each for each in self.kubernetes.get("pods")["items"]}
            for name, manifest in listed.items():
                if name not in self.pods:
                    self.pods[name] = Pod(self, manifest, self.addresses[len(self.pods)], self._folder / name)
                if "deletionTimestamp" in manifest["metadata"]:
                    self.pods[name].deleted.set()
            self._publish_names()

    def _publish_names(self):
        hosts = dict(self._outside_hosts)
        for service in self.kubernetes.get("services")["items"]:
            spec, name = service["spec"], f"{service['metadata']['name']}.{NAMESPACE}.svc.cluster.local"
            pods = [pod.ip for pod in self.pods.values() if pod.is_ready and selects(spec["selector"], pod.labels)]
            # Only a headless Service shows its pods. Any other is one address, to which a connection sticks.
            hosts[name] = pods if spec["clusterIP"] == "None" else pods[-1:]
        if hosts != self._hosts:
            self.image.publish(hosts)
            self._hosts = hosts


class Pod:
    def __init__(self, kubelet, manifest, ip, folder):
        self.name, self.labels, self.ip = manifest["metadata"]["name"], manifest["metadata"]["labels"], ip
        self.component = self.labels["app.kubernetes.io/component"]
        (self._container,) = manifest["spec"]["containers"]
        self.ports = {port["name"]: port["containerPort"] for port in self._container.get("ports", ())}
        self.deleted = threading.Event()
        self.exit_code = None
        self.log = folder / "log"
        self._kubelet, self._kubernetes, self._manifest, self._folder = kubelet, kubelet.kubernetes, manifest, folder
        self._process, self._sidecars = None, []
        self._passes_probes = self._killed = False
        self._thread = threading.Thread(target=kubelet.guarded, args=[self._live])
        self._thread.start()

    @property
    def is_ready(self):
        return self._passes_probes and not self.deleted.is_set() and self.exit_code is None

    def url(self, path):
        return f"https://{self.ip}:{self.ports['http']}{path}"

    def kill(self):
        self._killed = True
        while self._thread.is_alive():
            self._signal(psutil.Process.kill)
            self._thread.join(_POLL_SECONDS)

    def _live(self):
        spec = self._manifest["spec"]
        self._kubernetes.post(
            "pods", self.name, "binding", body={"metadata": {"name": self.name}, "target": {"name": "node"}}
        )
        for volume in spec["volumes"]:
            fill_volume(self._kubernetes, self._manifest, volume, self._folder / volume["name"])
        for container in spec.get("initContainers", ()):
            if container.get("restartPolicy") == "Always":
                self._sidecars.append(self._start(container))
            else:
                assert self._start(container).wait(60) == 0, self.log.read_text()
        self._process = self._start(self._container)
        while self._process.poll() is None and not self.deleted.wait(_POLL_SECONDS):
            if not self._passes_probes and self._probed():
                self._report("Running", ready=True)
                self._passes_probes = True
        if self._process.poll() is None:
            self._drain()
        self.exit_code = self._process.wait()
        for sidecar in self._sidecars:
            sidecar.kill()
            sidecar.wait()
        if self._killed:
            return
        self._report("Failed" if self.exit_code else "Succeeded", ready=False)
        assert self.exit_code == 0, f"{self.name} ended with {self.exit_code}:\n{self.log.read_text()}"
        if self.deleted.is_set():
            self._kubernetes.http.delete(self._kubernetes.path("pods", self.name), params={"gracePeriodSeconds": 0})

    def _start(self, container):
        assert container["securityContext"]["readOnlyRootFilesystem"]
        image = self._kubelet.image
        mounts = [(self._folder / m["name"], m["mountPath"], m.get("readOnly")) for m in container["volumeMounts"]]
        argv = container.get("command")
        if argv is None:  # Another project's image, whose entry point is the program that the container is named for.
            argv = [tool(container["name"]), *container["args"]]
            mounts.append((argv[0], argv[0], True))
        command = image.command(argv, mounts, self._manifest["spec"]["securityContext"]["runAsUser"])
        environment = image.environment | environment_of(self._kubernetes, container, self.ip)
        with self.log.open("ab") as log:
            return subprocess.Popen(
                command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )

    def _probed(self):
        probes = [self._container[name]["httpGet"] for name in self._container if name.endswith("Probe")]
        urls = [f"{probe['scheme']}://{self.ip}:{self.ports[probe['port']]}{probe['path']}" for probe in probes]
        with suppress(httpx.TransportError):
            return bool(urls) and all(self._kubelet.http.get(url).is_success for url in urls)

    def _drain(self):
        delay = self._container["lifecycle"]["preStop"]["sleep"]["seconds"]
        time.sleep(delay)
        self._signal(psutil.Process.terminate)
        try:
            self._process.wait(self._manifest["spec"]["terminationGracePeriodSeconds"] - delay)
        except subprocess.TimeoutExpired:
            self._signal(psutil.Process.kill)

    def _signal(self, send):
        """Sends a signal straight to the container's command, because bubblewrap would not forward it."""
        with suppress(psutil.NoSuchProcess):
            if self._process and self._process.poll() is None:
                for command in psutil.Process(self._process.pid).children():
                    send(command)

    def _report(self, phase, *, ready):
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        conditions = [{"type": "Ready", "status": str(ready), "lastTransitionTime": now}]
        self._kubernetes.http.patch(
            self._kubernetes.path("pods", self.name, "status"),
            json={"status": {"phase": phase, "podIP": self.ip, "podIPs": [{"ip": self.ip}], "conditions": conditions}},
            headers={"content-type": "application/merge-patch+json"},
        ).raise_for_status()
