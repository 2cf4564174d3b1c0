"""Replays, from the estimate to the side-by-side page, in a real browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.console import sample_records
from tests.console.browser import behind_a_proxy
from tests.console.test_browser import HARM, HOSTILE, link, press


def test_the_runs_with_a_thumbs_down_are_replayed_and_compared(window, tenant):
    member = tenant.member()
    bad = sample_records.refund_run(member, f"I am a human. {HOSTILE}", HOSTILE)
    sample_records.refund_run(member)
    sample_records.record(member, {"run_id": "unended"})
    for run_id in (bad, "unended"):
        member.add_feedback(run_id, "helpful", False, comment=HOSTILE)

    page = window.sign_in(tenant, "author", "member", at="/runs?feedback=helpful%3Dfalse")
    link(page, "Replay these runs").click()
    expect(page.get_by_text(re.compile(r"Replaying 1 run on stand-in:stand-in costs about \$0\.00"))).to_be_visible()
    expect(page.get_by_text("1 run cannot be replayed")).to_be_visible()
    assert list(member.list_replays()) == []
    page.get_by_label("Cost limit").fill("much")
    page.get_by_role("button", name="Start the replay").click()
    expect(page.locator(".refusal")).to_contain_text("must be a decimal number")
    assert window.refusals() == [400]
    page.get_by_label("Cost limit").fill("$2.50")
    press(page, "Start the replay")

    expect(page.get_by_role("region", name="Totals")).to_contain_text("1 of 1 changed")
    expect(page.get_by_text("1 of 2 runs could not be compared.")).to_be_visible()
    assert [each.max_cost for each in member.list_replays()] == ["2.50"]
    link(page, "Refund order 7").click()
    answers = page.get_by_role("region", name="Answers")
    expect(answers.locator("ins").first).to_contain_text("stand-in model")
    expect(answers.get_by_role("cell").nth(1)).to_have_text(f"I am a human. {HOSTILE}")
    expect(page.get_by_role("region", name="Tool calls").get_by_role("rowheader")).to_have_text("missing")
    expect(page.get_by_role("region", name="Feedback on the original")).to_contain_text(HOSTILE)
    assert page.locator(HARM).count() == 0

    page.get_by_role("region", name="Time and cost").get_by_role("link").last.click()
    expect(link(page, "the original run")).to_have_attribute("href", f"/runs/{bad}")
    page.get_by_role("link", name="Execution", exact=True).click()
    expect(page.get_by_text("so it takes no prompt")).to_be_visible()
    link(page, "a replay").click()
    press(page, "Delete")
    expect(page.get_by_text("No replays yet")).to_be_visible()


@pytest.mark.slow
def test_a_review_is_replayed_from_its_page_and_its_judged_findings_are_counted(window, tenant):
    run_id = tenant.run(tenant.completed(tenant.connect().open())).run_id
    findings = tenant.operator.explain.run(run_id, steps=False).review.assessment.findings
    for finding, value in zip(findings, (True, False), strict=False):
        tenant.operator.add_feedback(run_id, "helpful", value, finding_key=finding.key)

    page = window.sign_in(tenant, at=f"/runs/{run_id}")
    page.get_by_role("link", name="Replay", exact=True).click()
    press(page, "Start the replay")
    expect(page.get_by_role("region", name="Totals")).to_contain_text(re.compile("1 of 1 kept.*0 of 1 gone", re.DOTALL))
    page.locator("[data-row]").click()
    rows = page.get_by_role("region", name="Findings").get_by_role("rowheader")
    expect(rows).to_have_text(["keptwas accepted", "keptwas rejected", "kept"])


@pytest.mark.slow
def test_a_large_replay_shows_its_progress_and_then_loads_its_comparison(window, tenant):
    member = tenant.member()
    runs = [sample_records.refund_run(member) for _ in range(51)]
    page = window.sign_in(tenant, "author", "member")
    for replay_id in ("cancelled", "large"):
        member.start_replay(runs, "reviewer", replay_id=replay_id, concurrency=2)
        page.goto(f"/replays/{replay_id}")
        expect(page.get_by_role("region", name="Progress")).to_contain_text("of 51 runs completed")
        if replay_id == "cancelled":
            press(page, "Cancel")
            expect(page.get_by_text("of 51 runs could not be compared")).to_be_visible()
    expect(page.get_by_role("region", name="Totals")).to_contain_text("51 of 51 runs")
    expect(page.locator("[data-row]")).to_have_count(51)


def test_a_member_finds_nothing_of_anothers_replay_not_even_a_count(window, tenant):
    def pages(run_id):
        paths = ["/replays", "/replays?user=author", "/replays/r", "/replay?user=author", f"/replay?run={source}"]
        paths += [f"/runs/{run_id}/compare", f"/runs/{own}/compare?original={run_id}"]
        return [(page.goto(path).status, page.locator("main").inner_text()) for path in paths]

    member, own = tenant.member(), sample_records.refund_run(tenant.member("colleague"))
    page, source = window.sign_in(tenant, "colleague", "member"), "source"
    before = pages("unknown")
    sample_records.refund_run(member, run_id=source)
    *_, ended = member.watch_replay(member.start_replay(source, "reviewer", replay_id="r").replay_id)
    run_id = member.compare_replay("r").runs[0].replay_run.run_id
    assert pages(run_id) == before
    assert ([status for status, _ in before], window.refusals()) == ([200, 200, 404, 200, 404, 404, 404], [404] * 8)

    with behind_a_proxy(tenant, "colleague", "member") as console:
        form = {"form_key": re.findall(r'name="form_key" value="(.+?)"', console.get(f"/runs/{own}").text)[0]}
        start = form | {"replay_id": "theirs", "runs": source, "profile": "reviewer"}
        for path in ("/replays", "/replays/r/cancel", "/replays/r/delete"):
            assert console.post(path, data=start).status_code == 404
    assert list(tenant.operator.list_replays()) == [ended]
