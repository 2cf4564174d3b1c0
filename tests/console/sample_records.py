"""Creates made-up records that together fill every page. `say` is applied to each field that a user can write."""

import base64
import json
import random
import time
from datetime import UTC, datetime, timedelta

import wakeline
from tests.support.entry_builders import History, assistant, call, entry, result, user
from tests.support.external_agent_run import OutsideRun
from tests.support.tenant import CONNECTION
from wakeline.publisher.v1 import admin_pb2
from wakeline.trajectory.v1.service_pb2 import RecordRunsRequest

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkqC//DwADlwH2cQ2OWQAAAABJRU5ErkJggg=="
)
PRICE = {"input": "3", "cached": "0.3", "output": "15"}


def record(client, *runs):
    client.trajectory.RecordRuns(RecordRunsRequest(runs=runs))


def finished(at, *, sequence=1, model="large", **counts):
    usage = {name: {"value": value, "known": True, "complete": True} for name, value in counts.items()}
    fields = {"sequence": sequence, "time": at, "model": model, "dispatched": True, "attempt": 1, "usage": usage}
    return {"kind": "CALL_EVENT_KIND_CALL_FINISHED", **fields}


def troubled_run(client, say=str, run_id="troubled"):
    """Records a run with a rate-limited call, a call without usage, a failed tool, and a child run."""
    began = datetime.fromtimestamp(int(time.time()) - 600, UTC)

    def at(seconds):
        return began + timedelta(seconds=seconds)

    def step(step_id, kind, name, start, end, given="", got="", **fields):
        times = {"start_time": at(start), "end_time": at(end)}
        texts = {"input": {"text": given}, "output": {"text": got}}
        return {"step_id": step_id, "kind": f"STEP_KIND_{kind}", "name": name, **times, **texts, **fields}

    def attempt(number, end, took, **fields):
        timing = {"time": at(end), "duration": timedelta(seconds=took), "dispatched": True}
        return {"kind": "CALL_EVENT_KIND_ATTEMPT_FINISHED", "sequence": number, "attempt": number, **timing, **fields}

    question = say("Why do refunds round the wrong way?")
    sent = [
        {"role": "system", "content": say("You mend **billing** code.")},
        {"role": say("user"), "content": question},
    ]
    edit = {
        "path": say("billing/refunds.py"),
        "old_string": "fee = 0.1\nround(a)\n",
        "new_string": say("fee = 0.1\nexact(a)"),
    }
    limited = {"outcome": "OUTCOME_FAILED", "failure_kind": "FAILURE_KIND_RATE_LIMITED", "status_code": 429}
    inside = {"parent_step_id": "turn", "call_id": "first"}
    steps = [
        step("asked", "PROMPT", "", 0, 0, question),
        step("turn", "AGENT", say("planner"), 0.1, 14),
        step(
            "think/1",
            "MODEL_CALL",
            say("large"),
            0.2,
            7,
            "",
            say("I will look."),
            messages={"text": json.dumps(sent)},
            **inside,
        ),
        step(
            "..",
            "TOOL_CALL",
            say("run"),
            7.1,
            9,
            json.dumps({say("command"): say("pytest")}),
            say("1 failed"),
            failed=True,
            **inside,
        ),
        step("edit", "TOOL_CALL", say("edit"), 9.1, 9.6, json.dumps(edit), say("Done."), **inside),
        step(
            "answer", "MODEL_CALL", "large", 14, 17, "", say("They used `round`.\n\n- Fixed\n- Tested"), call_id="last"
        ),
    ]
    events = [
        attempt(1, 1.4, 1.2, retry_delay=timedelta(seconds=2), **limited),
        attempt(2, 7, 3.6, outcome="OUTCOME_SUCCEEDED"),
        finished(at(7), sequence=3, input=18_400, cached=12_000, cache_write=0, output=950),
    ]
    calls = [{"call_id": "first", "events": events, "price": PRICE}, {"call_id": "last", "events": [finished(at(17))]}]
    about = {"agent_id": say("mender"), "model": say("large"), "termination": "TERMINATION_COMPLETED"}
    named = {"name": say("Mend the refunds"), "labels": {say("team"): say("billing")}, "agent_version": say("3")}
    record(
        client,
        {"run_id": run_id, "start_time": at(0), "end_time": at(17), "steps": steps, "calls": calls, **about, **named},
    )
    child = {"name": say("Run the tests"), "start_time": at(10), "end_time": at(13.5)}
    record(client, {"run_id": f"{run_id}-child", "parent_run_id": run_id, **about, **child})


def busy_month(operator):
    dice, now, runs = random.Random(7), datetime.now(UTC), []
    for number in range(90):
        at = now - timedelta(days=1 + dice.triangular(0, 29, 3))
        model, given = dice.choice(["large", "large", "small"]), dice.randrange(20_000, 400_000)
        counts = {
            "input": given,
            "cached": int(given * dice.uniform(0.3, 0.8)),
            "cache_write": 0,
            "output": given // 14,
        }
        runs.append(
            {
                "run_id": f"month-{number}",
                "owner": dice.choice(["author", "author", "colleague", "admin"]),
                "agent_id": dice.choice(["reviewer", "reviewer", "triage", "release-notes"]),
                "model": model,
                "start_time": at,
                "end_time": at + timedelta(seconds=given / 3000),
                "termination": dice.choice(
                    ["TERMINATION_COMPLETED"] * 8 + ["TERMINATION_FAILED", "TERMINATION_STEP_LIMIT"]
                ),
                "calls": [{"call_id": "only", "events": [finished(at, model=model, **counts)], "price": PRICE}],
            }
        )
    record(operator, *runs)


def forked_session(client, say=str, session_id="talk"):
    history = History(client)
    history.create(
        session_id, name=say("Refund rounding"), labels={say("team"): say("billing")}, settings={"model": say("large")}
    )
    patch = say("@@ -3,2 +3,2 @@\n def refund(a):\n-    return round(a)\n+    return exact(a)")
    did = {
        "trace": {"activities": [{"action": "edit", "target": say("refunds.py")}], "changed_paths": [say("refunds.py")]}
    }
    image = {"media": {"media_type": "image/png", "data": PIXEL, "file_name": say("receipt.png")}}
    drawing = {"media": {"media_type": "image/svg+xml", "data": say("<svg/>").encode(), "file_name": say("plan.svg")}}
    history.append(
        entry("system", say("You mend billing code.")),
        user(
            say("Why do refunds round the wrong way?"),
            image,
            drawing,
            {"media": {"url": say("https://images.invalid/a.png")}},
        ),
        entry("thinking", say("Rounding half to even would explain the lost cent.")),
        call("c1", json.dumps({"path": say("refunds.py"), "patch": patch}), name=say("apply_patch")),
        result("c1", say("Applied."), did),
        assistant(
            say("`round` picks the **even** cent.\n\n| Amount | Before | Now |\n|---|---|---|\n| 0.125 | 0.12 | 0.13 |")
        ),
        to=session_id,
    )
    history.fork(f"{session_id}-b", session_id, name=say("With a smaller model"))
    history.fork(f"{session_id}-c", f"{session_id}-b", name=say("Keep the old rule"))
    history.fork(f"{session_id}-d", session_id, name=say("Try decimals"))
    return history


def held_review(tenant, say=str):
    """A review that waits for an approval, under a policy with two revisions, beside a draft that was ignored."""
    tenant.connect(agent_profile="")
    admin = tenant.operator.github_admin
    connection = admin.GetConnection(admin_pb2.GetConnectionRequest(connection_id=CONNECTION)).connection
    policy = connection.settings.reviewers[0].policy
    policy.tools["submit_review"] = 3
    policy.instructions = say("Mind the money.")
    admin.UpdateConnection(
        admin_pb2.UpdateConnectionRequest(connection_id=CONNECTION, etag=connection.etag, settings=connection.settings)
    )
    tenant.delivery(tenant.open(draft=True))
    run = OutsideRun(tenant, tenant.open())
    paths = [file.path for page in run.files() for file in page.files]
    finding = {"key": say("cents"), "path": "billing/refunds.py", "line": 8, "body": say("This loses **a cent**.")}
    minor = finding | {"key": "minor", "severity": "SEVERITY_INFO", "suggestion": say("return exact(a)")}
    run.receipt = run.submit(
        finding, minor, paths=paths, summary=say("One fault."), rationale=say("It is about money.")
    )
    return run


def refund_run(client, answer="I refunded all 50 euros of order 7.", note="Arrived broken.", run_id=""):
    """Records a run that can be replayed, and returns its id."""
    with wakeline.Recorder(client, run_id=run_id, agent_id="support", model="gpt-4o") as run:
        with run.tool_call("refund_order", {"order": 7, "note": note}) as tool:
            tool.result = "R-1"
        with run.model_call([{"role": "user", "content": "Refund order 7."}]) as call, call.attempt() as attempt:
            attempt.answered(answer, input_tokens=900, output_tokens=20)
    return run.run_id
