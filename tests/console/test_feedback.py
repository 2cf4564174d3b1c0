"""Thumbs and the filter by feedback, in a real browser."""

import re

from playwright.sync_api import expect

from tests.console.browser import behind_a_proxy
from tests.console.test_browser import HARM, HOSTILE, press
from tests.support.cli_runner import Shell
from tests.trajectory.run_builders import ENDED, step
from wakeline.trajectory.v1.service_pb2 import RecordRunsRequest


def record(client, run_id="r"):
    client.trajectory.RecordRuns(RecordRunsRequest(runs=[{"run_id": run_id, "steps": [step("a/b")], **ENDED}]))


def give(page, noun, label):
    """Presses a thumb, and returns its panel once the thumb shows as pressed."""
    panel = page.get_by_role("region", name=f"Feedback on this {noun}").first
    thumb = panel.get_by_role("button", name=label, exact=True)
    thumb.click()
    expect(thumb).to_have_attribute("aria-pressed", "true")
    expect(thumb).to_be_focused()
    return panel


def stored(client, run_id):
    return [(each.step_id, each.finding_key, each.value.boolean, each.comment) for each in client.list_feedback(run_id)]


def test_a_thumb_is_given_explained_found_changed_and_removed(window, tenant):
    member = tenant.member()
    for run_id in ("r", "unjudged"):
        record(member, run_id)
    tenant.operator.add_feedback("r", "tone", HOSTILE, author=HOSTILE, finding_key=HOSTILE)
    page = window.sign_in(tenant, "author", "member", at="/runs/r")
    panel = give(page, "run", "Not helpful")
    panel.get_by_label("Comment").fill(HOSTILE)
    page.keyboard.press("Control+Enter")
    expect(panel.get_by_role("paragraph")).to_have_text(HOSTILE)
    assert (stored(member, "r")[0], page.locator(HARM).count()) == (("", "", False, HOSTILE), 0)

    page.goto("/runs")
    page.get_by_label("Feedback").fill("helpful=false")
    press(page, "Filter")
    expect(page.locator("[data-row]")).to_have_attribute("href", "/runs/r")
    page.goto("/runs/r/steps/a%2Fb")
    give(page, "step", "Helpful")
    page.goto("/runs/r")
    give(page, "run", "Helpful")
    assert stored(member, "r")[:2] == [("a/b", "", True, ""), ("", "", True, HOSTILE)]
    panel.get_by_role("button", name="Helpful", exact=True).click()
    expect(panel.get_by_role("listitem")).to_have_count(2)
    assert stored(member, "r") == [("a/b", "", True, ""), ("", HOSTILE, False, "")]


def test_a_findings_thumb_shows_wherever_the_finding_does(window, tenant):
    task = tenant.completed(tenant.connect().open())
    run_id = tenant.run(task).run_id
    page = window.sign_in(tenant, at=f"/tasks/{task.task_id}")
    give(page, "finding", "Not helpful")
    ((_, key, _, _),) = stored(tenant.operator, run_id)
    Shell.of(tenant)(f"feedback add {run_id} --name accuracy --value 0.1 --finding", key)
    page.get_by_role("link", name="Why it said this").first.click()
    expect(page.locator(".finding [aria-pressed=true]")).to_have_accessible_name("Not helpful")
    expect(page.locator(".finding .feedback .chip")).to_have_text(["accuracy=0.1", "helpful=false"])
    assert f"helpful=false on finding {key}" in Shell.of(tenant)(f"why {run_id} --finding", key)


def test_a_member_finds_nothing_of_anothers_feedback_not_even_a_count(window, tenant):
    def pages():
        paths = ("?feedback=helpful", "?feedback=helpful=false&user=author", "?feedback=helpful<1", "/r")
        return [page.goto(f"/runs{path}") and page.locator("main").inner_html() for path in paths]

    page = window.sign_in(tenant, "colleague", "member")
    before = pages()
    record(tenant.member())
    tenant.member().add_feedback("r", "helpful", False, comment="Private")
    assert (pages(), window.refusals()) == (before, [404, 404])
    page = window.sign_in(tenant)
    *lists, run = pages()
    assert ("Private" in run, ['href="/runs/r"' in each for each in lists]) == (True, [True] * 3)


def test_thumbs_work_without_a_script_and_bad_input_is_refused(tenant):
    record(tenant.member())
    with behind_a_proxy(tenant) as console:
        form_key = re.findall(r'name="form_key" value="(.+?)"', console.get("/runs/r").text)[0]
        form = {"form_key": form_key, "back": "/runs/r", "thumb": "up"}
        assert console.post("/runs/r/feedback", data=form).headers["location"] == "/runs/r"
        for change, status in (({"thumb": "sideways"}, 400), ({"step": "none"}, 404), ({"form_key": ""}, 403)):
            assert console.post("/runs/r/feedback", data=form | change).status_code == status
        assert console.get("/runs?feedback=score<low").status_code == 400
    assert stored(tenant.member(), "r") == [("", "", True, "")]
