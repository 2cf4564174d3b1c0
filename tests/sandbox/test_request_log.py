from starlette.requests import Request

from wakeline_sandbox.traffic import request_log


def test_old_log_entries_lose_their_bodies_and_then_are_evicted(monkeypatch):
    monkeypatch.setattr(request_log, "MAX_EXCHANGES", 4)
    monkeypatch.setattr(request_log, "MAX_KEPT_CHARACTERS", 8)
    request = Request({"type": "http", "method": "POST", "query_string": b"", "headers": []})
    requests = request_log.RequestLog()

    for _ in range(6):
        requests.add_exchange(
            request,
            path="/",
            installation_id=None,
            body=b"{}",
            fault=None,
            status=201,
            content_type="application/json",
            response=b"[]",
        )

    kept = [(row.sequence, row.request_body, row.response_body) for row in requests.exchanges(since=0)]
    assert kept == [(3, None, None), (4, None, None), (5, "{}", "[]"), (6, "{}", "[]")]
