import hmac
import json
from urllib.parse import parse_qs

import pytest

from tests.support.waiting import eventually

DELIVERIES = "/app/hook/deliveries"


@pytest.mark.usefixtures("openapi_checked")
def test_attempts_are_listed_newest_first_and_can_be_repeated(as_app, control, two_hunks, webhook_receiver):
    received = webhook_receiver[1]
    arrived = control.open_pull_request(two_hunks)
    lost, _unsent = (control.open_pull_request(two_hunks, deliver=False) for _ in range(2))
    control.fail_delivery(lost.delivery_id)
    assert received[-1][0]["X-GitHub-Delivery"] == arrived.delivery_id

    first = as_app.get(DELIVERIES, params={"per_page": 1})
    (failure,), (success,) = first.json(), as_app.get(first.links["next"]["url"]).json()
    assert "cursor=" in first.links["next"]["url"]
    assert (failure["guid"], failure["status_code"], failure["action"]) == (lost.delivery_id, 0, "opened")
    assert (success["guid"], success["status"]) == (arrived.delivery_id, "OK")
    assert as_app.get(f"{DELIVERIES}/{failure['id']}").json()["request"]["payload"]["number"] == lost.number

    assert as_app.post(f"{DELIVERIES}/{failure['id']}/attempts").status_code == 202
    (again,) = eventually(lambda: [each for each in as_app.get(DELIVERIES).json() if each["id"] > failure["id"]])
    assert (again["guid"], again["redelivery"], again["status_code"]) == (lost.delivery_id, True, 202)
    assert received[-1][0]["X-GitHub-Delivery"] == lost.delivery_id


def test_a_webhook_can_be_a_form(app, control, pull, webhook_receiver):
    control.redeliver(pull.delivery_id, form=True)

    headers, body = webhook_receiver[1][-1]
    assert headers["Content-Type"] == "application/x-www-form-urlencoded"
    assert headers["X-Hub-Signature-256"] == f"sha256={hmac.digest(app.webhook_secret.encode(), body, 'sha256').hex()}"
    assert json.loads(parse_qs(body.decode())["payload"][0])["number"] == pull.number
