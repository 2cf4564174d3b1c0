"""No read command lets a terminal escape sequence in stored text reach the screen."""

import json
import re

from tests.cli.walk_commands import COMMANDS
from tests.support.cli_runner import Shell
from tests.support.waiting import eventually
from wakeline.publisher.v1.service_pb2 import CommentRequest

# An id may hold no control character, but it may hold these.
NAME = "x\u202e\u2066y"
TEXT = f"{NAME}\x1b]0;owned\x07\x1b[2J\x9b2J\r\x08\u2028z"
UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def test_no_command_that_reads_lets_an_escape_through(tenant):
    shell = Shell.of(tenant, NAME)
    pull = tenant.connect(agent_profile="", instructions=TEXT, tools={"comment": "TOOL_RULE_REQUIRE_APPROVAL"}).open()
    task = tenant.task(pull).task_id
    tenant.client(tenant.attach(tenant.task(pull))).publisher.Comment(CommentRequest(key="k", body=TEXT))
    tenant.link(tenant.sandbox.account("octocat"), NAME)
    launch = ("executions launch --watch --json --profile reviewer --id", NAME, TEXT, "--metadata", f"{NAME}={NAME}")
    launched = json.loads(shell(*launch).splitlines()[0])
    run, session = launched["run_id"], launched["session_id"]
    shell("executions stop", NAME, "--reason", TEXT)
    shell("sessions fork", session, "--id", NAME, "--name", TEXT)
    eventually(lambda: "completed" in shell.run("runs show", run).stdout)
    shell("feedback add", run, "--name", "helpful", "--value", NAME, "--comment", TEXT)
    shell("sets create saved --description", TEXT)
    shell("sets add saved", run)
    replayed = shell.json("replay --yes --profile reviewer --id", NAME, run)["runs"][0]["run_id"]

    arguments = {
        **{path: [()] for path in COMMANDS if path.endswith(" list") and path != "subscribers list"},
        **{path: [()] for path in ("github show", "github activity", "github policy show", "github policy history")},
        **{f"executions {verb}": [(NAME,)] for verb in ("show", "watch", "mode")},
        **{f"sessions {verb}": [(NAME,), (session,)] for verb in ("show", "export")},
        **{f"runs {verb}": [(run,)] for verb in ("show", "export")},
        **{f"replays {verb}": [(NAME,)] for verb in ("show", "watch")},
        "runs compare": [(replayed,)],
        "runs list": [(), ("--csv",)],
        "feedback list": [(run,)],
        "sets show": [("saved",)],
        "search": [("owned",)],
        "why": [(run, "--full"), (run, "--call", 1)],
        "usage": [("--by", "user"), ("--by", "user", "--csv"), ("--by", "version"), ("--by", "tool")],
        "reviews show": [(task,)],
        "github deliveries show": [(pull.delivery_id,)],
        "tenants show": [()],
    }
    assert not [path for path in COMMANDS if path.endswith(" show") and path not in arguments]
    replaced = set()
    for path, variants in arguments.items():
        for given in variants:
            shown = shell.run(path, *given, on_terminal=True, NO_COLOR="1")
            assert shown.returncode == 0, shown.stderr
            assert not UNSAFE.search(shown.stdout + shown.stderr), path
            replaced |= {path} if "x\ufffd\ufffdy" in shown.stdout else set()
        printed = shell(path, *variants[0], "--json")
        assert printed.isascii()
        assert not UNSAFE.search(printed), path
        assert json.JSONDecoder().raw_decode(printed)
    assert replaced >= {
        "why",
        "usage",
        "feedback list",
        "sets list",
        "sets show",
        "replays list",
        "replays show",
        "runs compare",
        "runs show",
        "reviews show",
        "sessions list",
        "executions watch",
        "github links list",
    }
    assert not UNSAFE.search(shell.fails(3, "runs show", TEXT))
