"""A finding's outcome, and the page of acceptance rates, in a real browser."""

from playwright.sync_api import expect

from tests.console.test_browser import press
from tests.support.cli_runner import Shell


def test_a_thumb_on_github_shows_on_its_finding_and_in_the_rate_for_the_owner_alone(window, tenant):
    pull = tenant.connect().open()
    task = tenant.completed(pull)
    tenant.run(task)
    (review,) = tenant.sandbox.published(pull).reviews
    tenant.sandbox.react(pull, review.comments[0].id, "-1", "maintainer")

    page = window.sign_in(tenant, "author", "member", at=f"/tasks/{task.task_id}")
    press(page, "Refresh outcomes")
    expect(page.get_by_text("Rejected with a thumbs down from maintainer.")).to_have_count(1)
    page.goto(f"/runs/{task.run_id}")
    expect(page.locator(".finding-row").get_by_text("thumbs down")).to_have_count(1)

    outcomes = Shell.of(tenant).json("reviews show", task.task_id)["outcomes"]
    key = next(key for key, each in outcomes.items() if each["outcome"] == "OUTCOME_OPEN")
    assert Shell.of(tenant)("sandbox respond", task.run_id, key, "thumbs-up").startswith("Accepted with a thumbs up")
    page.goto("/reviews")
    page.get_by_role("link", name="Acceptance").click()
    expect(page.locator(".tile").first).to_contain_text("50%1 of 2 decided")
    expect(page.get_by_role("region", name="By model")).to_contain_text("stand-in")
    page.get_by_role("link", name=pull.repository).click()
    expect(page.get_by_label("Repository", exact=True)).to_have_value(pull.repository)

    page = window.sign_in(tenant, "colleague", "member", at="/reviews/acceptance")
    expect(page.get_by_text("No findings were published in these days")).to_be_visible()
    expect(page.locator(".tile")).to_have_count(0)
