"""An agent's loop on a model that answers at once. A step is a model call and the tool call that it asks for."""

import random
import string
import tempfile
import time
import uuid
from functools import partial

from tests.bench.measurements import Figure, Result, alternate
from tests.support.git_repositories import Repository
from tests.support.launch_executions import Agents, restart_runtime
from tests.support.waiting import eventually
from wakeline.runtime.v1.service_pb2 import ListExecutionsRequest
from wakeline.type.v1.termination_pb2 import TERMINATION_COMPLETED
from wakeline_cli.local.home import Home
from wakeline_sandbox.changes import snapshot

STEPS, ROUNDS = 200, 3
REMARK_CHARACTERS, NOTE_CHARACTERS = 200, 800
INSTRUCTIONS, PROMPT, LAST_WORDS = "You read notes.", "Read them all.", "Done."
AGENTS = """
[providers.instant]
base_url = "{url}"

[mcp_servers.notes]
url = "{url}/mcp"

[profiles.reader]
provider = "instant"
model = "instant"
instructions = "{instructions}"
max_model_calls = {calls}
modes.reading.notes = ["read_note"]

[profiles.taker]
provider = "instant"
model = "instant"
instructions = "{instructions}"
max_model_calls = {calls}
modes.taking.notes = ["take_note"]

[profiles.scripted-reviewer]
provider = "instant"
model = "instant"
max_model_calls = {calls}
"""


class Script:
    """The scripted replies of the model and the tool, which each contender must have stored when it is done."""

    def __init__(self, stage):
        draw = partial(random.Random(0).choices, string.ascii_lowercase + " " * 5)
        self.remarks = ["".join(draw(k=REMARK_CHARACTERS)) for _ in range(STEPS)]
        self.notes = ["".join(draw(k=NOTE_CHARACTERS)) for _ in range(STEPS)]
        self.model = stage.program("instant_model")
        self.url = self.model("listen", remarks=self.remarks, notes=self.notes, last_words=LAST_WORDS)
        self.last_request_bytes = {}

    def check(self, contender, texts):
        steps = [text for step in zip(self.remarks, self.notes, strict=True) for text in step]
        assert texts == [PROMPT, *steps, LAST_WORDS], f"{contender} did not store the whole conversation."
        self.model_call_times(contender)

    def model_call_times(self, contender):
        times, sizes = zip(*self.model("requests"), strict=True)
        assert len(times) == STEPS + 1, f"{contender} called the model {len(times)} times."
        self.last_request_bytes[contender] = sizes[-1]
        return times


def measure(stage):
    script = Script(stage)
    langgraph, wakeline = langgraph_agent(stage, script), WakelineAgents(stage, script)
    ours, unrepeatable, review, usual, synchronous = alternate(
        ROUNDS,
        partial(wakeline.turn, "reader"),
        partial(wakeline.turn, "taker"),
        wakeline.review,
        langgraph,
        partial(langgraph, durability="sync"),
    )

    def figure(of, rounds):
        return Figure(of, "ms a step", rounds)

    peer, details = figure("LangGraph", usual), {"last_request_bytes": script.last_request_bytes}
    yield Result("step", figure("Wakeline", ours), peer, at_most=0.5, details=details)
    yield Result("step: not repeatable", figure("Wakeline", unrepeatable), peer, at_most=0.7)
    yield Result("step: review", figure("Wakeline", review), peer, at_most=0.7)
    yield Result("step-sync", figure("Wakeline", ours), figure('LangGraph with durability="sync"', synchronous))


class WakelineAgents:
    """Each method runs the script, checks what was stored, and returns the milliseconds that a step took."""

    def __init__(self, stage, script):
        self.platform, self.script = stage.platform(), script
        with Home(self.platform.home).agents.open("a") as file:
            file.write(AGENTS.format(url=script.url, instructions=INSTRUCTIONS, calls=STEPS + 1))
        restart_runtime(self.platform)
        self.tenant = stage.tenant(self.platform).connect(agent_profile="scripted-reviewer")
        self.agents = stage.enter_context(Agents(self.tenant.member()))
        self.repository = Repository(stage.enter_context(tempfile.TemporaryDirectory()))
        self.repository.commit({f"notes/{number}.txt": note for number, note in enumerate(script.notes)})
        self.repository.branch("change")

    def turn(self, profile):
        began = time.perf_counter()
        launched = self.agents.launch(PROMPT, profile)
        self.agents.events(launched)
        seconds = time.perf_counter() - began
        self.script.check(profile, [text for kind, text in self.agents.transcript(launched) if kind != "tool_call"])
        # Besides the steps: the instructions, the prompt and the last model call.
        assert self._record(launched.run_id).step_count == 2 * STEPS + 3
        return 1000 * seconds / STEPS

    def review(self):
        """Times the steps from the model's first request to its last. The `review` row times what surrounds them."""
        self.repository.commit({"version.txt": uuid.uuid4().hex})
        pull = self.tenant.open(snapshot(self.repository.path))
        request = ListExecutionsRequest(task_id=eventually(lambda: self.tenant.tasks(pull))[0].task_id)
        (execution,) = eventually(lambda: self.agents.runtime.ListExecutions(request).executions)
        self.agents.events(execution)
        times = self.script.model_call_times("review")
        *reads, _ = self.agents.results(execution)
        assert all(note.strip() in read for note, read in zip(self.script.notes, reads, strict=True))
        self._record(self.tenant.completed(pull).run_id)
        return 1000 * (times[-1] - times[0]) / STEPS

    def _record(self, run_id):
        record = self.agents.run(run_id)
        assert (record.termination, record.usage.total.complete) == (TERMINATION_COMPLETED, True)
        assert record.model_calls == STEPS + 1
        return record


def langgraph_agent(stage, script):
    agent = stage.program("langgraph_agent", peer="langgraph", LANGSMITH_TRACING="false")
    agent("prepare", database_url=stage.database(), model_url=script.url, instructions=INSTRUCTIONS, notes=script.notes)

    def run(**options):
        seconds, texts = agent("run", prompt=PROMPT, **options)
        script.check("LangGraph", texts)
        return 1000 * seconds / STEPS

    return run
