"""`wakeline search`, and the console's search page in a real browser."""

import pytest
from playwright.sync_api import expect

from tests.console.browser import NO_BROWSER, Window, chromium, chromium_path, console_url
from tests.console.test_browser import HARM, HOSTILE, press
from tests.support.cli_runner import Shell
from tests.support.entry_builders import History, assistant, user
from tests.trajectory.run_builders import step


@pytest.fixture(scope="module")
def browser():
    if not chromium_path():
        pytest.skip(NO_BROWSER)
    with chromium() as browser:
        yield browser


@pytest.fixture
def window(browser, platform):
    window = Window(browser, platform)
    yield window
    window.context.close()
    assert window.faults == []


@pytest.fixture
def stored(history, runs_of, index):
    history.append(user("Where is it?"), assistant(f"A full refund for T-1042. \x1b[2J{HOSTILE}", entry_id="said"))
    history.append(*(user("Thanks") for _ in range(60)))
    runs_of("author").record({"agent_id": "clerk", "steps": [step("a/b", "Refund T-1042 in full")]})
    index.settle()


def search(page, words):
    page.get_by_label("Words").fill(words)
    press(page, "Search")


def test_the_command_prints_snippets_and_links(tenant, stored):
    shell, console = Shell.of(tenant), console_url(tenant.platform)
    entry, found_step = shell.json("search T-1042 refund")["results"]
    assert (entry["session_id"], "run_id" in entry, entry["url"]) == ("s", False, f"{console}/sessions/s?entry=said")
    assert (found_step["run_id"], found_step["url"]) == ("r", f"{console}/runs/r/steps/a%2Fb")
    printed = shell("search", '"full refund"')
    assert ("A full refund for T-1042." in printed, entry["url"] in printed, "\x1b" in printed) == (True, True, False)

    for filters, count in (("--agent clerk", 1), ("--since 1h", 1), ("--until 2025-07-01", 1), ("--owner nobody", 0)):
        assert len(shell.json(f"search refund {filters}")["results"]) == count, filters
    limited = shell.run("search thanks --limit 30")
    assert (limited.stdout.count("session s"), "more than 30" in limited.stderr) == (30, True)
    assert Shell.of(tenant, "colleague", "member").json("search refund") == {"results": []}
    of_platform = Shell(tenant.platform, tenant.platform.token(role="platform"))
    assert of_platform.json(f"search T-1042 refund --tenant {tenant.name} --limit 1")["results"] == [entry]
    assert "letter or a digit" in shell.fails(2, "search ???")


def test_a_result_leads_to_its_entry_or_step_and_stays_text(window, tenant, history, stored):
    page = window.sign_in(tenant, "author", "member")
    page.get_by_role("link", name="Search").click()
    search(page, "t-1042")
    expect(page.locator("mark")).to_have_text(["T-1042", "T-1042"])
    expect(page.locator("main")).to_contain_text("<img data-evil")
    assert page.locator(HARM).count() == 0
    page.locator("[data-row]").last.click()
    expect(page.locator("main")).to_contain_text("Refund T-1042 in full")

    for _ in ("in the transcript", "rewound"):
        page.goto("/search?q=t-1042")
        page.locator("[data-row]").first.click()
        expect(page.get_by_role("paragraph").filter(has_text="A full refund")).to_be_in_viewport()
        history.rewind(position=1)

    page.goto("/search")
    search(page, "thanks")
    for _ in range(2):
        expect(page.locator("mark")).to_have_count(25)
        page.get_by_role("link", name="Older").click()
    expect(page.locator("mark")).to_have_count(10)
    search(page, HOSTILE)
    assert page.locator(HARM).count() == 0


def test_a_member_finds_nothing_of_anothers_not_even_a_count(window, tenant, runs_of, index):
    def pages():
        index.settle()
        paths = ("/search?q=merger", "/search?q=merger&user=author", "/search?q=merger&agent=clerk")
        paths += ("/sessions?q=merger",)
        return [page.goto(path) and page.locator("main").inner_html() for path in paths]

    page = window.sign_in(tenant, "colleague", "member")
    before, theirs = pages(), History(tenant.member())
    theirs.create("merger", name="merger")
    theirs.append(*(user("The merger") for _ in range(30)), to="merger")
    runs_of("author").record({"agent_id": "clerk", "steps": [step("a", "The merger")]})
    assert pages() == before
    assert "Nothing matches" in before[0]
    page = window.sign_in(tenant)
    assert all("data-row" in each for each in pages())


def test_sessions_are_listed_by_activity_and_found_by_their_title(window, tenant, history):
    history.create("newer", name="Café menu")
    history.append(user("Plan a trip to Oslo"), user("thanks"))
    page = window.sign_in(tenant, "author", "member", at="/sessions")
    expect(page.locator("[data-row]")).to_have_text(["Plan a trip to Oslo", "Café menu"])
    page.get_by_label("Name or id").fill("cafe")
    press(page, "Filter")
    expect(page.locator("[data-row]")).to_have_text(["Café menu"])
    page.get_by_label("Name or id").fill("thanks")
    press(page, "Filter")
    page.get_by_role("link", name="search all that was said").click()
    expect(page.locator("mark")).to_have_text(["thanks"])
    page.goto("/sessions?to=2020-01-01")
    expect(page.locator("main")).to_contain_text("No session matches")
