"""Regression sets in a real browser."""

from playwright.sync_api import expect

from tests.console.test_browser import HARM, HOSTILE
from tests.console.test_feedback import record
from wakeline.trajectory.v1.service_pb2 import DeleteRunRequest


def click(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).click()


def test_a_run_is_saved_from_its_page_and_an_operator_exempts_the_set(window, tenant):
    for run_id in ("first", "second"):
        record(tenant.member(), run_id)
    page = window.sign_in(tenant, "author", "member", at="/runs/first")
    click(page, "Add to a set", "link")
    page.get_by_label("Name").fill("refunds")
    page.get_by_label("Description").fill(HOSTILE)
    click(page, "Create and add")
    expect(page.locator("[data-row]")).to_have_attribute("href", "/runs/first")
    expect(page.locator(".heading p")).to_have_text(HOSTILE)
    assert (page.locator(HARM).count(), page.get_by_role("button", name="Exempt").count()) == (0, 0)

    page.goto("/runs/second/sets")
    click(page, "Add")
    expect(page.get_by_text("This set does not keep its runs")).to_be_visible()
    page.goto("/runs/second")
    page.locator(".facts").get_by_role("link", name="refunds").click()
    expect(page.locator("[data-row]")).to_have_count(2)
    page.get_by_role("button", name="Remove").first.click()
    expect(page.locator("[data-row]")).to_have_text(["Run first"])

    tenant.operator.trajectory.DeleteRun(DeleteRunRequest(run_id="first"))
    page.reload()
    expect(page.get_by_text("has lost 1 of its 1 run")).to_be_visible()
    click(page, "Forget the lost runs")
    expect(page.get_by_text("has lost")).to_have_count(0)

    page = window.sign_in(tenant, at="/sets")
    click(page, "refunds", "link")
    click(page, "Exempt from retention")
    expect(page.get_by_text("Retention leaves its runs")).to_be_visible()
    click(page, "Delete")
    expect(page.get_by_text("No sets yet")).to_be_visible()


def test_a_member_finds_nothing_of_anothers_sets_not_even_a_count(window, tenant):
    def pages():
        paths = ("/sets", "/sets/admin/private", "/sets/colleague/own", "/runs/his", "/runs/his/sets")
        return [page.goto(path) and page.locator("main").inner_text() for path in paths]

    record(tenant.member("colleague"), "his")
    record(tenant.member(), "hers")
    tenant.member("colleague").create_regression_set("own")
    page = window.sign_in(tenant, "colleague", "member")
    before = pages()
    tenant.operator.create_regression_set("private")
    tenant.operator.add_to_regression_set("private", ["his", "hers"])
    tenant.operator.add_to_regression_set("colleague/own", "hers")
    assert (pages(), window.refusals()) == (before, [404, 404])
