"""The console as people use it. Every test also fails on a console error, a dialog or a request to another host."""

import re
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from playwright.sync_api import expect

from tests.console import sample_records
from tests.console.browser import NO_BROWSER, chromium_path, console_url
from tests.console.scripted_profile import clerk_on
from tests.support.cli_runner import Shell
from tests.support.entry_builders import History, assistant, user
from tests.support.launch_executions import Agents, Held
from tests.support.scripted_model import Say
from tests.support.tenant import AUTHOR
from wakeline.history.v1.service_pb2 import RewindSessionRequest
from wakeline.runtime.v1.service_pb2 import LaunchRequest

pytestmark = pytest.mark.skipif(not chromium_path(), reason=NO_BROWSER)

# Short enough for an id. As markup, any of it would add an element or an attribute, or load something.
HOSTILE = (
    "<img data-evil src=x onerror=alert(1)>\"' data-evil></pre></title>![i](http://evil.invalid) [j](javascript:x)"
)
HARM = "[data-evil], [onerror], main img:not(.media), a[href^=javascript], main script, main [style]"
LOSE_NEXT_RESPONSE = """() => {
  const send = fetch;
  window.fetch = (...request) => ((window.fetch = send), send(...request).then(() => Promise.reject(new Error())));
}"""


@pytest.fixture(scope="module")
def clerk(platform):
    with clerk_on(platform) as model:
        yield model


def link(page, name):
    return page.get_by_role("link", name=name).first


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def press(page, name):
    """Presses a form's button, and waits for the page that follows."""
    with page.expect_navigation():
        click(page, name)


def test_one_click_leads_from_a_published_finding_to_the_models_input(window, tenant):
    pull = tenant.connect().open()
    task = tenant.completed(pull)
    run = tenant.run(task)
    page = window.page
    page.goto(Shell.of(tenant, AUTHOR, "member").json("console")["url"])
    expect(link(page, f"{pull.repository}#{pull.number}")).to_have_attribute("href", f"/runs/{run.run_id}")

    page.goto(pull.html_url)
    expect(link(page, "The task")).to_have_attribute("href", re.compile(f"/tasks/{task.task_id}$"))
    link(page, "Why it said this").click()
    expect(page.locator("#pane")).to_contain_text("Possible SQL injection")
    expect(page.locator("#pane .marked")).to_contain_text("SELECT number, customer, cents")
    expect(page.locator("#pane .marked")).to_be_in_viewport()
    expect(page.locator("#pane")).to_contain_text("The exact request.")
    assert "/input?finding=" in page.url
    page.reload()
    page.keyboard.press("j")
    expect(page.locator("#pane h1").first).to_have_text("submit_review")

    page.goto(f"{console_url(tenant.platform)}/tasks/{task.task_id}")
    finding = page.locator(".finding", has_text="SQL injection")
    expect(finding.locator(".marked")).to_contain_text("SELECT number, customer, cents")
    expect(link(finding, "Its thread")).to_have_attribute("href", re.compile("#discussion_r"))
    # Each link to 127.0.0.1 is refused there, and goes on to the host that is signed in.
    assert set(window.refusals()) <= {401}


def test_another_port_gets_no_cookie_that_opens_anything_and_signing_out_ends_the_cookie(window, tenant):
    page, console = window.page, console_url(tenant.platform)
    for user_name in ("earlier", "admin"):
        page.goto(Shell.of(tenant, user_name).json("console")["url"])
        expect(page.locator(".visitor")).to_contain_text(user_name)
    (cookie,) = [each for each in window.context.cookies() if each["name"].endswith("-sign-in")]
    own = {"host": httpx.URL(page.url).netloc.decode(), "cookie": f"{cookie['name']}={cookie['value']}"}

    def status(**headers):
        return httpx.get(f"{console}/runs", headers=headers, trust_env=False).status_code

    # The sandbox is another listener on this machine.
    for host in ("127.0.0.1", "localhost"):
        other_port = f"http://{host}:{httpx.URL(tenant.sandbox.app().api_url).port}/healthz"
        assert cookie["value"] not in page.goto(other_port).request.all_headers().get("cookie", "")
    assert status(**own) == 200
    assert (status(cookie=own["cookie"]), status(authorization=f"Bearer {cookie['value']}")) == (401, 401)

    page.goto(f"{console}/usage?days=7#main")
    expect(page).to_have_url(f"http://{own['host']}/usage?days=7#main")
    press(page, "Sign out")

    expect(page.locator("h1")).to_have_text("Sign in")
    assert status(**own) == 401
    # The other listener has no icon.
    assert set(window.refusals()) - {404} == {401}


def test_a_link_signs_in_without_javascript(browser, tenant):
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(Shell.of(tenant, "someone").json("console", "/usage")["url"])
        expect(page.locator(".visitor")).to_contain_text("someone")


def test_peoples_and_tools_text_is_shown_as_written_and_a_models_has_a_raw_view(window, tenant, clerk):
    text = "[ERROR]: timeout\n\n# In __init__.py\n    2*3*4 &amp; C:\\_new"
    clerk.answer = lambda request: Say(text)
    launched = tenant.member().runtime.Launch(LaunchRequest(execution_id="e", profile="clerk", prompt=text))
    steps = [{"step_id": "tool", "kind": "STEP_KIND_TOOL_CALL", "input": {"text": text}, "output": {"text": text}}]
    steps += [{"step_id": "call", "kind": "STEP_KIND_MODEL_CALL", "input": {"text": text}}]
    sample_records.record(
        tenant.member(), {"run_id": "r", "steps": [step | {"start_time": datetime.now(UTC)} for step in steps]}
    )
    page = window.sign_in(tenant, AUTHOR, "member")

    for path in ("/executions/e", f"/sessions/{launched.session_id}"):
        page.goto(path)
        page.locator(".assistant").get_by_text("As it was written").click()
        assert page.locator(".user .body").inner_text().strip() == text
        assert page.locator(".assistant .raw pre").inner_text() == text
        expect(page.locator(".assistant .prose strong")).to_have_text("init")
    for step in ("tool", "call"):
        page.goto(f"/runs/r/steps/{step}")
        assert text in page.locator("#pane").inner_text()


def test_a_session_is_followed_live_and_forked_and_its_agent_is_steered(window, tenant, clerk):
    history = History(tenant.member())
    history.create("s")
    page = window.sign_in(tenant, AUTHOR, "member", at="/sessions/s")
    history.append(user("First question."), assistant("First **answer**."), user("A wrong turn."))
    expect(page.locator("#entry-2 strong")).to_have_text("answer")

    link(page.locator("#entry-2"), "Fork here").click()
    clerk.answer = held = Held(lambda request: Say(f"Heard *{request.user_texts[-1].split()[-1]}*"))
    page.get_by_label("clerk").check()
    page.get_by_label("Prompt").fill("A better\nquestion.")
    press(page, "Fork and continue")
    expect(page.locator("h1")).to_contain_text("running")
    held.release.set()
    expect(page.locator(".assistant em")).to_have_text(["question."])
    expect(page.locator("h1")).to_contain_text("ready")
    sent = held.waiting[0].user_texts
    assert (sent[0], sent[-1], "A wrong turn." in sent) == ("First question.", "A better\nquestion.", False)

    page.get_by_label("Mode").select_option("looking")
    click(page, "Switch mode")
    expect(page.locator(".moment").last).to_contain_text("The mode is now looking")
    page.get_by_label("A follow-up prompt").fill("And then?")
    click(page, "Send")
    expect(page.locator(".assistant em")).to_have_text(["question.", "then?"])
    assert {name.startswith("desk__look") for name in held.waiting[1].tool_names} == {True}

    click(page, "Stop")
    expect(page.locator("h1")).to_contain_text("stopped")
    stopped = page.url
    page.get_by_label("A follow-up prompt").fill("Once more.")
    press(page, "Send")
    expect(page.locator(".assistant em")).to_have_text(["more."])
    assert page.url != stopped
    assert held.waiting[2].tool_names == held.waiting[1].tool_names

    page.goto("/sessions/s")
    expect(page.locator(".forks a")).to_have_count(2)
    expect(page.locator(".pulse")).to_have_text("Live")
    history.stub.RewindSession(RewindSessionRequest(session_id="s", request_id="back", position=1))
    expect(page.locator(".message")).to_have_count(1)


def test_a_long_title_keeps_its_number_in_a_list(window, tenant):
    sample_records.record(tenant.member(), {"run_id": "r", "pull_request": f"acme/{'long-name-' * 20}#1234"})
    title = window.sign_in(tenant, at="/runs").locator(".lead .title")
    cell, whole, name = (each.bounding_box() for each in (title.locator("../.."), title, title.locator("span")))
    assert name["x"] + name["width"] + 30 < whole["x"] + whole["width"] <= cell["x"] + cell["width"]


def test_an_operator_approves_a_publication(window, tenant):
    run = sample_records.held_review(tenant)
    page = window.sign_in(tenant, at=f"/tasks/{run.task.task_id}")
    expect(page.locator(".notice")).to_have_text("It waits for an operator to approve it.")
    expect(page.locator(".finding").last).to_contain_text("below the policy's minimum severity")
    assert run.inline() == []

    press(page, "Approve")

    expect(page.locator("h1")).to_contain_text("completed")
    expect(page.locator("main")).to_contain_text("by admin")
    assert len(run.inline()) == 1


def test_a_member_sees_nothing_of_anothers(window, tenant):
    sample_records.troubled_run(tenant.member())
    sample_records.forked_session(tenant.member())
    tenant.member().runtime.Launch(LaunchRequest(execution_id="theirs", profile="reviewer", prompt="Private."))
    task = tenant.task(tenant.connect(agent_profile="").open())
    entry = History(tenant.member()).get("talk").checkpoint_id
    step = "/runs/troubled/steps/think%2F1"
    theirs = [
        *("/runs/troubled", step, f"{step}/input", f"{step}/input/download", f"{step}/texts/output/download"),
        *("/sessions/talk", "/sessions/talk/fork", f"/sessions/talk/entries/{entry}/parts/0/download"),
        *("/executions/theirs", f"/tasks/{task.task_id}"),
    ]

    page = window.sign_in(tenant, AUTHOR, "member")
    assert {window.get(path).status_code for path in theirs} == {200}

    window.sign_in(tenant, "colleague", "member", at="/runs/troubled")
    expect(page.locator("h1")).to_have_text("Nothing here")
    assert window.refusals() == [404]
    assert {window.get(path).status_code for path in theirs} == {404}
    for path in ("/runs", "/sessions", "/executions", "/reviews", "/usage"):
        assert 'class="empty"' in window.get(path).text
    for path in ("/sessions/talk/live", "/executions/theirs/live"):
        assert re.findall(r'"do": "(\w+)"', window.get(path).text) == ["fail"]
    assert {window.get(f"/reviews/{tab}").status_code for tab in ("approvals", "deliveries", "policy")} == {403}


def test_hostile_text_in_every_field_stays_text_and_fits_a_narrow_screen(window, tenant, clerk):
    def say(text):
        return f"{text} {HOSTILE}"

    owner = tenant.member(say("user"))
    sample_records.troubled_run(owner, say, say("run/1"))
    sample_records.forked_session(owner, say, say("session/1"))
    run = sample_records.held_review(tenant, say)
    calls = [("desk__look", {"text": say("argument")})]
    clerk.answer = lambda request: Say(say("Said."), say("Thought."), () if request.tool_results else calls)
    owner.runtime.Launch(LaunchRequest(execution_id=say("execution"), profile="clerk", prompt=say("Prompt.\0")))
    window.page.set_viewport_size({"width": 390, "height": 800})
    page = window.sign_in(tenant, say("admin"))

    def check(shown="main"):
        expect(page.locator(shown).last).to_contain_text("<img data-evil src=")
        assert page.locator(HARM).count() == 0, page.url
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, page.url

    check()
    link(page, "Mend the refunds").click()
    check()
    page.locator(".sent a").first.click()
    check("#pane")
    for number in (2, 3, 4):
        step = page.locator(".what").nth(number)
        step.click()
        expect(page).to_have_url(step.get_attribute("href"))
        check("#pane")
    for listing, row in (("/sessions", "Refund rounding"), ("/executions", "clerk")):
        page.goto(listing)
        check()
        link(page, row).click()
        check(".assistant")
    for path in ("/usage", f"/tasks/{run.task.task_id}", "/reviews/policy/github/review", f"/runs?task={HOSTILE}"):
        page.goto(path)
        check()


def test_a_long_run_and_a_large_entry_load_in_parts(window, tenant):
    began, client = datetime.now(UTC), tenant.member()
    for first in range(0, 10_000, 1000):
        numbers = range(first, first + 1000)
        steps = [
            {"step_id": f"s{n}", "kind": 4, "name": f"tool-{n}", "start_time": began + timedelta(seconds=n)}
            for n in numbers
        ]
        sample_records.record(client, {"run_id": "long", "termination": 1, "steps": steps})
    history, large = History(client), "".join(f"{number:07} é\n" for number in range(960_000))
    history.create("s")
    history.append(user(large))

    page = window.sign_in(tenant, at="/runs/long")
    expect(page.locator(".what")).to_have_count(200)
    page.get_by_text("Show more steps").scroll_into_view_if_needed()
    expect(page.locator(".what")).to_have_count(400)
    expect(page.locator(".what").last).to_have_text("tool-399")
    assert "tool-9999" in window.get("/runs/long/steps/s9999").text

    page.goto("/sessions/s")
    link(page, "Show more").click()
    expect(page.locator(".more")).to_contain_text("256")
    page.locator(".plain").evaluate("box => box.scrollTop = box.scrollHeight")
    expect(page.locator(".more")).to_contain_text("384")
    (shown,) = page.locator(".plain").all_text_contents()
    assert 300_000 < len(shown) < 400_000
    assert shown == large[: len(shown)]
    assert window.get(link(page, "Download all of it").get_attribute("href")).text == large


def test_a_refused_form_keeps_what_was_typed(window, tenant):
    page = window.sign_in(tenant, at="/launch")
    page.get_by_label("Prompt").fill("Worth keeping.")
    window.context.clear_cookies(name=re.compile("-form$"))

    page.keyboard.press("Control+Enter")

    expect(page.get_by_role("alert")).to_contain_text("did not come from a page of this console")
    expect(page.get_by_label("Prompt")).to_have_value("Worth keeping.")
    assert window.refusals() == [403]


def test_an_operators_prompt_goes_to_their_own_fork_unless_they_choose_otherwise(window, tenant, clerk):
    clerk.answer = lambda request: Say("Done.")
    with Agents(tenant.member()) as hers:
        launched = hers.launch("Mine.")
        hers.idle(launched)
        page = window.sign_in(tenant, at=f"/executions/{launched.execution_id}")
        page.get_by_label("A follow-up prompt").fill("An experiment.")
        press(page, "Send")
        expect(page.locator(".message.user")).to_contain_text("An experiment.")
        page.goto(f"/sessions/{launched.session_id}/fork")
        press(page, "Only fork")
        expect(page.locator(".forks a")).to_have_count(3)
        assert History(hers.client).listed() == [launched.session_id]
        assert hers.transcript(launched) == [("user", "Mine."), ("assistant", "Done.")]

        page.goto(f"/executions/{launched.execution_id}")
        page.get_by_label("Where the prompt goes").select_option("yes")
        page.get_by_label("A follow-up prompt").fill("A word of help.")
        click(page, "Send")
        expect(page.locator("[data-live] .message.user summary code")).to_have_text(["admin"])
        hers.idle(launched)
        page = window.sign_in(tenant, AUTHOR, "member", at=f"/sessions/{launched.session_id}")
        expect(page.locator(".message.user summary code")).to_have_text(["admin"])


def test_a_prompt_sent_in_mid_turn_shows_as_waiting_and_can_be_read_after_stop(window, tenant, clerk):
    clerk.answer = held = Held()
    with Agents(tenant.member()) as agents:
        launched, long = agents.launch(), "Then this. " * 500
        page = window.sign_in(tenant, AUTHOR, "member", at=f"/executions/{launched.execution_id}")
        expect(page.locator("h1")).to_contain_text("running")
        agents.resume(launched, long)
        expect(page.locator("#undelivered")).to_contain_text(re.compile(r"Waiting.*Then this", re.DOTALL))
        click(page, "Stop")
        expect(page.locator("#undelivered")).to_contain_text("Never sent")
        held.release.set()
        with page.expect_download() as saved:
            link(page, "Download all of it").click()
        assert saved.value.path().read_text() == long


def test_the_status_and_stop_stay_in_view_and_stop_keeps_the_draft(window, tenant, clerk):
    clerk.answer = lambda request: Say("A line.\n\n" * 200)
    with Agents(tenant.member()) as agents:
        launched = agents.launch("Long. " * 1000, metadata={"team": "billing", "coupon": "", "cart": "One\nTwo"})
        page = window.sign_in(tenant, AUTHOR, "member", at=f"/executions/{launched.execution_id}")
        prompt, said = page.get_by_label("A follow-up prompt"), page.locator("[data-live] .message.user")
        expect(said).to_contain_text("This is the first 4 KiB.")
        expect(page.locator(".chip")).to_have_text(["team=billing"])
        expect(page.locator(".metadata dd")).to_have_text(["One\nTwo", ""])

        prompt.fill(" \n")
        click(page, "Send")
        expect(page.get_by_role("alert")).to_have_text(re.compile("The prompt is blank"))
        assert window.refusals() == [400]
        for number, text in enumerate(("One.", "Two."), 2):
            prompt.fill(text)
            click(page, "Send")
            expect(said).to_have_count(number)
            expect(prompt).to_be_focused()
            expect(prompt).to_have_value("")
        click(page, "Go on")
        expect(page.locator(".moment")).to_have_count(4)
        expect(page.locator("h1")).to_contain_text("ready")
        assert page.evaluate("scrollY") > 1000
        for each in (page.locator("h1 .badge"), page.get_by_role("button", name="Stop")):
            expect(each).to_be_in_viewport(ratio=1)

        prompt.fill("Not sent yet.")
        click(page, "Stop")
        expect(page.locator("h1")).to_contain_text("stopped")
        expect(prompt).to_be_focused()
        expect(prompt).to_have_value("Not sent yet.")

        page.keyboard.press("Control+Enter")
        expect(said).to_have_text([re.compile("Not sent yet.")])
        expect(prompt).to_be_focused()
        successor = page.url.removesuffix("#prompt")
        page.goto(f"/executions/{launched.execution_id}")
        link(page, "Go to the one that continues it").click()
        expect(page).to_have_url(successor)


def test_after_a_lost_response_a_repeat_is_sent_once_and_another_prompt_is_accepted(window, tenant, clerk):
    clerk.answer = lambda request: Say("Done.")
    with Agents(tenant.member()) as agents:
        page = window.sign_in(tenant, AUTHOR, "member", at=f"/executions/{agents.launch('One.').execution_id}")
        prompt, alert = page.get_by_label("A follow-up prompt"), page.get_by_role("alert")
        for lost, following in (("Two.", "Two."), ("Two.", "Three.")):
            page.evaluate(LOSE_NEXT_RESPONSE)
            prompt.fill(lost)
            click(page, "Send")
            expect(alert).to_contain_text("did not answer")
            prompt.fill(following)
            click(page, "Send")
            expect(prompt).to_have_value("")
        said = page.locator("[data-live] .message.user")
        expect(said).to_have_text([re.compile(text) for text in ("One", "Two", "Two", "Three")])


def test_a_refused_fork_and_continue_leaves_no_fork_and_can_be_corrected(window, tenant, clerk):
    history = History(tenant.member())
    history.create("s")
    history.append(user("Where is my order?"))
    page = window.sign_in(tenant, AUTHOR, "member", at="/sessions/s/fork")
    page.get_by_label("Prompt", exact=True).fill("  ")
    click(page, "Fork and continue")
    expect(page.get_by_role("alert")).to_contain_text("blank")
    assert (history.listed(), window.refusals()) == (["s"], [400])

    page.get_by_label("Prompt", exact=True).fill("And now?")
    press(page, "Fork and continue")
    expect(page.locator("[data-live] .message.user")).to_contain_text("And now?")
    assert len(history.listed()) == 2


def test_a_cleared_session_is_read_and_restored(window, tenant):
    history = History(tenant.member())
    history.create("s")
    history.append(user("Where is my order?"), assistant("On its way."))
    history.rewind(position=0)
    page = window.sign_in(tenant, AUTHOR, "member", at="/sessions/s")
    link(page, "Earlier heads").click()
    page.get_by_role("link", name="Where is my order?").last.click()
    expect(page.locator("#entry-2")).to_contain_text("On its way.")
    assert history.texts() == []
    link(page, "Restore an earlier head").click()
    press(page, "Restore")
    expect(page.locator("#entry-2")).to_contain_text("On its way.")
    assert history.texts() == ["Where is my order?", "On its way."]
