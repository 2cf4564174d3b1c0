"""Signs and sends webhooks. Like GitHub, it never sends one again by itself."""

import asyncio
import hmac
import json
import uuid
from collections.abc import Mapping

import httpx

from wakeline_sandbox.github.records import Delivery
from wakeline_sandbox.github.store import Store

ANSWER_SECONDS = 10


class Webhooks:
    def __init__(self, store: Store, url: str | None) -> None:
        self._store = store
        self._url = url
        self._tls = httpx.create_ssl_context(trust_env=False)

    def record(self, event: str, payload: Mapping[str, object]) -> Delivery:
        body = json.dumps(payload, ensure_ascii=False, separators=(",", ":"))
        return self._store.deliveries.put(Delivery(str(uuid.uuid4()), event, body))

    async def send(self, delivery: Delivery) -> int:
        """Returns the receiver's status, or 0 if it gave none in time."""
        if self._url is None:
            return 0
        app, body = self._store.app, delivery.body.encode()
        headers = {
            "Content-Type": "application/json",
            "User-Agent": "GitHub-Hookshot/sandbox",
            "X-GitHub-Delivery": delivery.id,
            "X-GitHub-Event": delivery.event,
            "X-GitHub-Hook-Installation-Target-ID": str(app.id),
            "X-GitHub-Hook-Installation-Target-Type": "integration",
            "X-Hub-Signature-256": f"sha256={hmac.digest(app.webhook_secret.encode(), body, 'sha256').hex()}",
        }
        client = httpx.AsyncClient(trust_env=False, verify=self._tls, timeout=ANSWER_SECONDS)
        try:
            async with client, asyncio.timeout(ANSWER_SECONDS):
                return (await client.post(self._url, content=body, headers=headers)).status_code
        except (httpx.HTTPError, TimeoutError):
            return 0
