"""Runs a command as a container would see the world: the wheel, its volumes, the cluster's names, and a read-only root.

It shares this machine's network. Each pod has a loopback address of its own, so the chart's ports stay as they are.
"""

import base64
import re
import sys
from pathlib import Path

import certifi

from tests.deploy.chart_files import ROOT
from tests.deploy.cluster.fetch_tools import image_prefix, installed

_DOCKERFILE = (ROOT / "deploy" / "image" / "Dockerfile").read_text()
_SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache", "/etc/alternatives", sys.base_prefix)


class Image:
    def __init__(self, folder, nameserver):
        self._prefix = image_prefix()
        self._etc = folder
        variables = re.search(r"^ENV (.+)$", _DOCKERFILE, re.MULTILINE)[1].replace("/opt/wakeline", str(self._prefix))
        self.environment = dict(each.split("=") for each in variables.split())
        files = {
            "passwd": "wakeline:x:10001:10001::/tmp:/bin/sh\n",
            "nsswitch.conf": "passwd: files\nhosts: files\n",
            "host.conf": "multi on\n",
            "resolv.conf": f"nameserver {nameserver}\n",
            "hosts": "",
        }
        folder.mkdir()
        for name, text in files.items():
            (folder / name).write_text(text)

    def publish(self, hosts):
        """Every container sees the change. It is one write of one length, so none reads a part of it."""
        # gRPC's resolver files an address under the first name that has it, so the names with several come first.
        names = sorted(hosts, key=lambda name: -len(hosts[name]))
        lines = "".join(f"{address} {name}\n" for name in names for address in hosts[name])
        with (self._etc / "hosts").open("r+b", buffering=0) as file:
            file.write(lines.encode().ljust(2**14, b"\n"))

    def command(self, argv, mounts, user=10001):
        """A mount is a folder here, its path inside, and whether it is read-only."""
        options = ["--unshare-user", "--uid", user, "--gid", user, "--die-with-parent", "--dev", "/dev"]
        for file in self._etc.iterdir():
            options += ["--ro-bind", file, f"/etc/{file.name}"]
        options += ["--ro-bind", certifi.where(), "/etc/ssl/certs/ca-certificates.crt"]
        for source, target, read_only in mounts:
            options += ["--ro-bind" if read_only else "--bind", source, target]
        # After the volumes, or the one at /tmp would hide a checkout that lies there.
        for path in (*_SYSTEM, "/proc", self._prefix):
            options += ["--ro-bind-try", path, path]
        return list(map(str, [installed("bwrap"), *options, "--remount-ro", "/", "--chdir", "/", "--", *argv]))


def environment_of(kubernetes, container, pod_ip):
    """Builds a container's environment as the kubelet does: in order, expanding `$(NAME)` from earlier variables."""
    variables = {}
    for variable in container.get("env", ()):
        source = variable.get("valueFrom", {})
        if secret := source.get("secretKeyRef"):
            value = _contents(kubernetes, "secrets", secret["name"])[secret["key"]].decode()
        elif source:
            assert source["fieldRef"]["fieldPath"] == "status.podIP"
            value = pod_ip
        else:
            value = re.sub(r"\$\((\w+)\)", lambda name: variables.get(name[1], name[0]), variable.get("value", ""))
        variables[variable["name"]] = value
    return variables


def fill_volume(kubernetes, pod, volume, folder: Path):
    folder.mkdir(parents=True)
    for source in volume["projected"]["sources"] if "projected" in volume else [volume]:
        if request := source.get("serviceAccountToken"):
            audiences = [request["audience"]] if "audience" in request else []
            files = {request["path"]: kubernetes.account_token(pod["spec"]["serviceAccountName"], *audiences).encode()}
        elif secret := source.get("secret"):
            files = _chosen(_contents(kubernetes, "secrets", secret["secretName"]), secret)
        elif config := source.get("configMap"):
            files = _chosen(_contents(kubernetes, "configmaps", config["name"]), config)
        else:
            assert "emptyDir" in source, source
            files = {}
        for name, content in files.items():
            (folder / name).write_bytes(content)


def _contents(kubernetes, resource, name):
    decode = base64.b64decode if resource == "secrets" else str.encode
    return {key: decode(value) for key, value in kubernetes.get(resource, name)["data"].items()}


def _chosen(contents, source):
    return {item["path"]: contents[item["key"]] for item in source["items"]} if "items" in source else contents
