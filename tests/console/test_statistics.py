"""Finding the version that got slower and worse, and setting a spend threshold, in a real browser."""

import time

from playwright.sync_api import expect

from tests.console.browser import behind_a_proxy
from tests.console.test_browser import HOSTILE
from tests.trajectory.run_builders import call
from wakeline.trajectory.v1.service_pb2 import RecordRunsRequest


def record(client, run_id, version, seconds, termination="COMPLETED", **header):
    start = {"seconds": int(time.time())}
    part = {"run_id": run_id, "agent_id": "support", "agent_version": version, "start_time": start, **header}
    part |= {"end_time": {"seconds": start["seconds"] + seconds}, "termination": f"TERMINATION_{termination}"}
    tool = {"step_id": "s", "kind": "STEP_KIND_TOOL_CALL", "name": f"tool-{version}", "start_time": start}
    part |= {"steps": [tool], "calls": [call("c", input=400_000, output=0, cached=0)]}
    client.trajectory.RecordRuns(RecordRunsRequest(runs=[part]))


def test_a_row_shows_what_got_worse_and_leads_to_its_runs(window, tenant):
    member, labels = tenant.member(), {"env": "live", "customer": HOSTILE}
    record(member, "old", "1", 2, labels={"env": "live"})
    record(member, "slow", "2", 30, labels={"env": "test", "customer": HOSTILE})
    record(member, "broken", "2", 40, "FAILED", labels=labels)
    record(tenant.operator, "replayed", "2", 1, replay_id="x")
    member.add_feedback("broken", "helpful", False)
    page = window.sign_in(tenant, at="/usage")
    tabs, rows = page.get_by_role("navigation", name="Group by"), page.locator("tbody tr")

    tabs.get_by_role("link", name="Version").click()
    expect(rows).to_have_count(2)
    expect(rows.first.locator("td")).to_contain_text(
        ["support 2", "2", "50%", "30.0 s", "40.0 s", "$2.0000", "helpful 0% of 1"]
    )
    page.get_by_role("link", name="support 2", exact=True).click()
    expect(rows).to_contain_text(["support 2", "support 2"])
    expect(rows).to_have_count(2)

    page.goto("/usage?by=label&label=env%3Dlive")
    page.get_by_label("Label's key").fill("customer")
    page.get_by_role("button", name="Group").click()
    page.locator("tbody [data-row]").click()
    expect(rows).to_contain_text(["broken"])
    expect(rows).to_have_count(1)

    page.goto("/usage?by=tool&replays=only")
    page.get_by_role("link", name="tool-2", exact=True).click()
    expect(rows).to_contain_text(["replayed"])

    page.goto("/usage")
    page.get_by_label("US dollars a day").fill("3.50")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Today's spend has reached the threshold of $3.50.")).to_be_visible()


def test_a_member_finds_nothing_of_anothers_runs(window, tenant):
    record(tenant.member("colleague"), "theirs", "secret", 2, labels={"customer": "secret"})
    page = window.sign_in(tenant, "author", "member", at="/usage?by=version&user=colleague")
    expect(page.get_by_text("Nothing was spent in these days")).to_be_visible()
    record(tenant.member(), "own", "1", 2)
    page.goto("/usage?by=version")
    expect(page.locator(".tile").first.locator("dd").first).to_have_text("1")
    expect(page.get_by_text("Daily spend threshold")).to_have_count(0)
    with behind_a_proxy(tenant, "author", "member") as member:
        for query in ("by=version", "by=tool", "by=label&key=customer"):
            answers = member.get(f"/usage?{query}"), member.get(f"/usage.csv?{query}")
            assert [(each.status_code, "secret" in each.text) for each in answers] == [(200, False)] * 2
