"""Signs and sends the simulated GitHub's webhooks. Like GitHub, it does not retry a failed delivery."""

import asyncio
import hmac
import json
import time
import uuid
from collections.abc import Mapping
from dataclasses import replace
from urllib.parse import urlencode

import httpx

from wakeline_sandbox.github.records import Attempt, Delivery
from wakeline_sandbox.github.store import Store

TIMEOUT_SECONDS = 10


class Webhooks:
    def __init__(self, store: Store, url: str | None) -> None:
        self._store = store
        self._url = url
        self._tls = httpx.create_ssl_context(trust_env=False)
        self._sending: set[asyncio.Task[int]] = set()

    def record(self, event: str, payload: Mapping[str, object]) -> Delivery:
        body = json.dumps(payload, ensure_ascii=False, separators=(",", ":"))
        return self._store.deliveries.put(Delivery(str(uuid.uuid4()), event, body))

    async def send(self, delivery: Delivery, *, form: bool = False) -> int:
        """Sends a webhook and records the attempt. Returns the receiver's HTTP status, or 0 for no response."""
        if self._url is None:
            return 0
        began = time.time()
        status = await self._post(self._url, delivery, form)
        self.record_attempt(delivery, status, began)
        return status

    def send_later(self, delivery: Delivery) -> None:
        task = asyncio.create_task(self.send(delivery))
        self._sending.add(task)
        task.add_done_callback(self._sending.discard)

    def record_attempt(self, delivery: Delivery, status: int, began: float) -> None:
        store, payload = self._store, json.loads(delivery.body)
        attempt = Attempt(
            id=store.next_id(),
            guid=delivery.id,
            event=delivery.event,
            action=payload.get("action"),
            installation_id=payload.get("installation", {}).get("id"),
            repository_id=payload.get("repository", {}).get("id"),
            redelivery=delivery.attempted,
            status_code=status,
            delivered_at=began,
            duration=round(time.time() - began, 2),
        )
        store.attempts.put(attempt)
        store.deliveries.put(replace(delivery, attempted=True))

    def headers(self, delivery: Delivery, *, form: bool = False) -> dict[str, str]:
        app, body = self._store.app, _body(delivery, form)
        return {
            "Content-Type": "application/x-www-form-urlencoded" if form else "application/json",
            "User-Agent": "GitHub-Hookshot/sandbox",
            "X-GitHub-Delivery": delivery.id,
            "X-GitHub-Event": delivery.event,
            "X-GitHub-Hook-Installation-Target-ID": str(app.id),
            "X-GitHub-Hook-Installation-Target-Type": "integration",
            "X-Hub-Signature-256": f"sha256={hmac.digest(app.webhook_secret.encode(), body, 'sha256').hex()}",
        }

    async def _post(self, url: str, delivery: Delivery, form: bool) -> int:
        body, headers = _body(delivery, form), self.headers(delivery, form=form)
        client = httpx.AsyncClient(trust_env=False, verify=self._tls, timeout=TIMEOUT_SECONDS)
        try:
            async with client, asyncio.timeout(TIMEOUT_SECONDS):
                return (await client.post(url, content=body, headers=headers)).status_code
        except (httpx.HTTPError, TimeoutError):
            return 0


def _body(delivery: Delivery, form: bool) -> bytes:
    return (urlencode({"payload": delivery.body}) if form else delivery.body).encode()
