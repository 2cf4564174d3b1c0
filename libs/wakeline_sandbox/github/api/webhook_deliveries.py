"""Simulated GitHub endpoints that list the App's webhook deliveries and redeliver one."""

import json
from urllib.parse import urlencode

from starlette.responses import JSONResponse, Response

from wakeline_sandbox.github import payloads
from wakeline_sandbox.github.api.pagination import page_size
from wakeline_sandbox.github.api.routing import Call, app_route
from wakeline_sandbox.github.errors import HttpError, or_not_found
from wakeline_sandbox.github.records import Attempt, Delivery

_PATH = "/app/hook/deliveries"


async def _list_deliveries(call: Call) -> Response:
    query, size = call.request.query_params, page_size(call)
    attempts = call.store.attempts.under()[::-1]
    if cursor := query.get("cursor"):
        if not (last := cursor.removeprefix("v1_")).isdecimal():
            raise HttpError(400, "The cursor is not valid.")
        attempts = [attempt for attempt in attempts if attempt.id < int(last)]
    if status := query.get("status"):
        attempts = [attempt for attempt in attempts if _succeeded(attempt) == (status == "success")]
    headers = {}
    if len(attempts) > size:
        following = urlencode({**query, "cursor": f"v1_{attempts[size - 1].id}"})
        headers["Link"] = f'<{call.site.api}{_PATH}?{following}>; rel="next"'
    return JSONResponse([_to_json(attempt) for attempt in attempts[:size]], headers=headers)


async def _get_delivery(call: Call) -> Response:
    attempt, delivery = _attempt_in_path(call)
    request = {"headers": call.github.webhooks.headers(delivery), "payload": json.loads(delivery.body)}
    return JSONResponse({**_to_json(attempt), "request": request, "response": {"headers": {}, "payload": None}})


async def _redeliver(call: Call) -> Response:
    call.github.webhooks.send_later(_attempt_in_path(call)[1])
    return JSONResponse({}, 202)


def _attempt_in_path(call: Call) -> tuple[Attempt, Delivery]:
    attempt = or_not_found(call.store.attempts.get(call.request.path_params["id"]))
    return attempt, or_not_found(call.store.deliveries.get(attempt.guid))


def _succeeded(attempt: Attempt) -> bool:
    return 200 <= attempt.status_code < 400


def _to_json(attempt: Attempt) -> payloads.Json:
    failure = f"Invalid HTTP Response: {attempt.status_code}" if attempt.status_code else "failed to connect to host"
    return {
        **vars(attempt),
        "delivered_at": payloads.timestamp(attempt.delivered_at),
        "status": "OK" if _succeeded(attempt) else failure,
    }


ROUTES = [
    app_route("GET", _PATH, _list_deliveries),
    app_route("GET", _PATH + "/{id:int}", _get_delivery),
    app_route("POST", _PATH + "/{id:int}/attempts", _redeliver),
]
