"""Retakes the pictures in docs/, on a platform of its own. `--all FOLDER` takes every page, to look over."""

import argparse
import sys
import tempfile
from pathlib import Path

from tests.console import sample_records
from tests.console.browser import NO_BROWSER, Window, chromium, chromium_path
from tests.console.scripted_profile import clerk_on
from tests.support.launch_executions import in_order
from tests.support.local_platform import Platform
from tests.support.scripted_model import Say
from tests.support.tenant import Tenant
from wakeline.runtime.v1.service_pb2 import LaunchRequest
from wakeline_sandbox.client import SandboxClient

PICTURES = Path(__file__).parents[2] / "docs" / "pictures"
LISTS = [
    *("/runs", "/sessions", "/executions", "/launch", "/usage", "/reviews", "/replays", "/search", "/sets"),
    *(f"/reviews/{tab}" for tab in ("acceptance", "approvals", "publications", "deliveries", "policy")),
]
LOOKS = {
    "light": {"viewport": {"width": 1360, "height": 900}},
    "dark": {"viewport": {"width": 1360, "height": 900}, "color_scheme": "dark"},
    "narrow": {"viewport": {"width": 390, "height": 800}},
}


def reviewed(tenant):
    pull = tenant.connect().open()
    task = tenant.completed(pull)
    return pull, task, tenant.run(task)


def for_the_docs(browser, tenant):
    _, task, run = reviewed(tenant)
    for name, look, path in (("run", "light", f"/runs/{run.run_id}"), ("review", "dark", f"/tasks/{task.task_id}")):
        page = Window(browser, tenant.platform, **LOOKS[look]).sign_in(tenant, at=path)
        page.screenshot(path=PICTURES / f"console-{name}.png")


def every_page(platform, sandbox):
    """Maps each page's name to the user who views it and its address."""
    full, held, empty = (Tenant(platform, sandbox) for _ in range(3))
    pull, task, run = reviewed(full)
    full.give_thumb(task, "+1")
    sample_records.troubled_run(full.member())
    sample_records.busy_month(full.operator)
    sample_records.forked_session(full.member())
    full.member().runtime.Launch(LaunchRequest(execution_id="chat", profile="clerk", prompt="What is on the desk?"))
    finding = full.operator.explain.run(run.run_id, steps=False).review.assessment.findings[0]
    full.operator.add_feedback(run.run_id, "helpful", False, comment="It missed the unclosed connection.")
    full.operator.add_feedback(run.run_id, "helpful", True, finding_key=finding.key)
    full.member().add_feedback(run.run_id, "accuracy", 0.9, finding_key=finding.key, comment="Right line, right fix.")
    full.member().add_feedback("troubled", "outcome", "wrong file", step_id="edit")
    full.operator.create_regression_set("hard-reviews", description="Reviews that missed something")
    full.operator.add_to_regression_set("hard-reviews", [run.run_id, "troubled"])
    full.member().create_regression_set("refunds")
    sources = [run.run_id, sample_records.refund_run(full.member()), "troubled"]
    full.member().add_feedback(sources[1], "helpful", False, comment="Only one of the two items was broken.")
    list(full.operator.watch_replay(full.operator.start_replay(sources, "clerk", replay_id="trial").replay_id))
    replayed = full.operator.compare_replay("trial").runs[1].replay_run.run_id
    of_full = {
        "estimate": "/replay?feedback=helpful%3Dfalse",
        "replay": "/replays/trial",
        "side-by-side": f"/runs/{replayed}/compare",
        "set": "/sets/admin/hard-reviews",
        "empty-set": "/sets/author/refunds",
        "add-to-set": f"/runs/{run.run_id}/sets",
        "usage-by-tool": "/usage?by=tool",
        "judged": "/runs?feedback=helpful%3Dfalse",
        "run": f"/runs/{run.run_id}",
        "cause": f"/runs/{run.run_id}/cause?finding={finding.key}",
        "troubled": "/runs/troubled",
        "retried": "/runs/troubled/steps/think%2F1",
        "recorded-input": "/runs/troubled/steps/think%2F1/input",
        "edit": "/runs/troubled/steps/edit",
        "session": "/sessions/talk",
        "review-session": f"/sessions/{run.session_id}",
        "fork": "/sessions/talk/fork",
        "heads": "/sessions/talk/heads",
        "execution": "/executions/chat",
        "task": f"/tasks/{task.task_id}",
        "found": "/search?q=the",
        "not-found": "/search?q=zebra",
        "missing": "/runs/missing",
        "sandbox": pull.html_url,
    }
    of_held = {
        "held": f"/tasks/{sample_records.held_review(held).task.task_id}",
        "revisions": "/reviews/policy/github/review",
    }
    names = {path.rpartition("/")[2]: path for path in LISTS}
    return {
        **{name: (held if path.startswith("/reviews/") else full, path) for name, path in names.items()},
        **{f"empty-{name}": (empty, path) for name, path in names.items()},
        **{name: (full, path) for name, path in of_full.items()},
        **{name: (held, path) for name, path in of_held.items()},
    }


def take(browser, platform, pages, folder, looks=LOOKS):
    for look in looks:
        window, signed_in = Window(browser, platform, **LOOKS[look]), None
        for name, (tenant, path) in pages.items():
            if tenant is not signed_in:
                window.sign_in(signed_in := tenant)
            window.page.goto(path)
            if name == "execution":
                window.page.get_by_text("Its steps and cost").wait_for()
            window.page.screenshot(path=folder / f"{name}-{look}.png", full_page=True)
            if name == "cause":
                window.page.get_by_role("link", name="What it answered").click()
                window.page.get_by_text("It asked for").wait_for()
                window.page.screenshot(path=folder / f"answer-{look}.png", full_page=True)
        window.context.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", type=Path, metavar="FOLDER")
    folder = parser.parse_args().all
    if not chromium_path():
        sys.exit(NO_BROWSER)
    with tempfile.TemporaryDirectory() as scratch, Platform(Path(scratch, "home")) as platform, chromium() as browser:
        platform.cli("up", "--detach", "--sandbox", check=True)
        with SandboxClient(platform.status().sandbox.url) as sandbox:
            if folder is None:
                for_the_docs(browser, Tenant(platform, sandbox, "demo"))
                return
            with clerk_on(platform) as model:
                model.answer = in_order(Say("I will look.", "The desk has a tool for that.", [("desk__look", {})]))
                take(browser, platform, every_page(platform, sandbox), folder)


if __name__ == "__main__":
    main()
