"""Builds the Kubernetes Secrets that the Helm chart expects."""

import base64
import re
from collections.abc import Mapping

from wakeline_chassis.services import Service
from wakeline_cli.errors import BadInput
from wakeline_cli.provisioning.service_access import Access


def check_prefix(prefix: str) -> None:
    if not re.fullmatch(r"[a-z]([a-z0-9-]{0,35}[a-z0-9])?", prefix):
        raise BadInput("--prefix takes up to 37 lower-case letters, digits or hyphens.")


def manifest(prefix: str, granted: Mapping[Service, Access]) -> dict[str, object]:
    items = []
    for service, access in granted.items():
        roles = {"owner": access.owner_url, "server": access.database_url, "worker": access.worker_database_url}
        items.append(_secret(f"{prefix}-{service.name}-database", {f"{kind}-url": roles[kind] for kind in roles}))
        items.append(_secret(f"{prefix}-{service.name}-broker", {"url": access.rabbitmq_url}))
    return {"apiVersion": "v1", "kind": "List", "items": items}


def _secret(name: str, values: Mapping[str, str]) -> dict[str, object]:
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name, "labels": {"app.kubernetes.io/name": "wakeline"}},
        "data": {key: base64.b64encode(value.encode()).decode() for key, value in values.items()},
    }
