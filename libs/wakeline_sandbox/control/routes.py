"""Mounts the token-protected control API, and defines its routes for request logs, faults and rate limits."""

import asyncio
import time
from dataclasses import replace

from starlette.routing import Mount

from wakeline_sandbox import control_types
from wakeline_sandbox.control import comments, installations, merge_queue, pull_requests, response_builders
from wakeline_sandbox.control.routing import INSTALLATION, ISSUE, Call, Routes, route
from wakeline_sandbox.github.api.routing import GitHub
from wakeline_sandbox.github.erasure import erase
from wakeline_sandbox.github.errors import HttpError, or_not_found
from wakeline_sandbox.traffic.faults import MAX_HOLD_SECONDS, Faults
from wakeline_sandbox.traffic.request_log import RequestLog


class Control:
    def __init__(self, github: GitHub, faults: Faults, log: RequestLog) -> None:
        self._github = github
        self._faults = faults
        self._log = log

    def mount(self, prefix: str, token: str) -> Mount:
        routes: Routes = [
            *installations.ROUTES,
            *pull_requests.ROUTES,
            *comments.ROUTES,
            *merge_queue.ROUTES,
            ("GET", "/app", self._app),
            ("POST", "/erasures", self._erase),
            ("GET", ISSUE + "/published", self._published),
            ("POST", "/deliveries/{id}/attempts", self._redeliver),
            ("POST", "/deliveries/{id}/failures", self._fail_delivery),
            ("GET", "/requests", self._requests),
            ("GET", INSTALLATION + "/requests", self._requests_of_installation),
            ("GET", ISSUE + "/requests", self._requests_of_issue),
            ("GET", "/model-requests", self._model_requests),
            ("GET", "/model-exchanges", self._model_exchanges),
            ("PUT", INSTALLATION + "/limits", self._limit),
            ("DELETE", INSTALLATION + "/limits", self._lift_limits),
            ("POST", INSTALLATION + "/slow-token", self._reject_next_token),
            ("POST", ISSUE + "/lag", self._start_lag),
            ("DELETE", ISSUE + "/lag", self._end_lag),
            ("POST", "/faults", self._inject),
            ("DELETE", "/faults", self._clear_faults),
            ("GET", "/holds", self._wait_until_held),
            ("DELETE", "/holds", self._release),
        ]
        return Mount(prefix, routes=[route(*each, token) for each in routes])

    async def _app(self, _: Call) -> control_types.App:
        return response_builders.app(self._github)

    async def _erase(self, call: Call) -> int:
        self._log.drop_bodies()
        return erase(call.store, *call.body(tuple[list[int], list[int]]))

    async def _published(self, call: Call) -> control_types.Published:
        return response_builders.published(self._github, call.repository(), call.issue())

    async def _redeliver(self, call: Call) -> int:
        return await self._github.webhooks.send(call.delivery(), form=bool(call.parameter("form", int)))

    async def _fail_delivery(self, call: Call) -> None:
        self._github.webhooks.record_attempt(call.delivery(), 0, time.time())

    async def _requests(self, call: Call) -> list[control_types.Exchange]:
        return self._log.exchanges(call.parameter("since", int))

    async def _requests_of_installation(self, call: Call) -> list[control_types.Exchange]:
        installation = call.installation()
        return [row for row in await self._requests(call) if response_builders.is_for_installation(row, installation)]

    async def _requests_of_issue(self, call: Call) -> list[control_types.Exchange]:
        repository, issue = call.repository(), call.issue()
        return response_builders.requests_for_issue(await self._requests(call), repository, issue)

    async def _model_requests(self, _: Call) -> object:
        return await asyncio.to_thread(self._log.model_requests)

    async def _model_exchanges(self, call: Call) -> list[control_types.ModelExchange]:
        return self._log.model_exchanges(call.parameter("since", int))

    async def _limit(self, call: Call) -> None:
        self._github.limiter.switch(call.installation().id, call.body(control_types.Limits))

    async def _lift_limits(self, call: Call) -> None:
        self._github.limiter.switch(call.installation().id, None)

    async def _reject_next_token(self, call: Call) -> None:
        self._github.limiter.reject_next_token(call.installation().id, call.body(control_types.TokenRejection))

    async def _start_lag(self, call: Call) -> None:
        earlier = or_not_found(call.store.earlier_pulls.get(call.pull().id), "The pull request has never changed.")
        call.store.earlier_pulls.put(replace(earlier, is_served=True))

    async def _end_lag(self, call: Call) -> None:
        store, issue = call.store, call.issue()
        if earlier := store.earlier_pulls.get(issue.id):
            store.earlier_pulls.put(replace(earlier, is_served=False))
        for comment in store.comments.under(issue.id):
            store.comments.put(replace(comment, listed_at=0))
        for review in store.reviews.under(issue.id):
            store.reviews.put(replace(review, listed_at=0))

    async def _inject(self, call: Call) -> None:
        try:
            self._faults.add(call.body(control_types.Fault))
        except ValueError as error:
            raise HttpError(422, str(error)) from None

    async def _clear_faults(self, call: Call) -> None:
        if installation_id := call.parameter("installation", int):
            self._faults.remove(installation_id)
        else:
            self._faults.clear()

    async def _wait_until_held(self, call: Call) -> None:
        count = call.parameter("count", int)
        seconds = min(MAX_HOLD_SECONDS, call.parameter("timeout", float))
        try:
            async with asyncio.timeout(seconds):
                await self._faults.wait_until_held(count)
        except TimeoutError:
            raise HttpError(408, f"Fewer than {count} requests were held after {seconds:g} seconds.") from None

    async def _release(self, _: Call) -> None:
        self._faults.release()
