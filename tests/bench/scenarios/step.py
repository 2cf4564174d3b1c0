"""An agent's loop on a model that answers at once. A step is a model call and the tool call that it asks for."""

import random
import string
import time
from functools import partial

from tests.bench.measurements import Figure, Result, alternate
from tests.support.launch_executions import Agents, restart_runtime
from wakeline.type.v1.termination_pb2 import TERMINATION_COMPLETED
from wakeline_cli.local.home import Home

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
modes.reading.notes = ["*"]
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
        sizes = self.model("request_sizes")
        assert len(sizes) == STEPS + 1, f"{contender} called the model {len(sizes)} times."
        self.last_request_bytes[contender] = sizes[-1]


def measure(stage):
    script = Script(stage)
    langgraph = langgraph_agent(stage, script)
    ours, usual, synchronous = alternate(
        ROUNDS, wakeline_agent(stage, script), langgraph, partial(langgraph, durability="sync")
    )
    figure, details = Figure("Wakeline", "ms a step", ours), {"last_request_bytes": script.last_request_bytes}
    yield Result("step", figure, Figure("LangGraph", "ms a step", usual), at_most=1, details=details)
    yield Result("step-sync", figure, Figure('LangGraph with durability="sync"', "ms a step", synchronous))


def wakeline_agent(stage, script):
    platform = stage.platform()
    with Home(platform.home).agents.open("a") as file:
        file.write(AGENTS.format(url=script.url, instructions=INSTRUCTIONS, calls=STEPS + 1))
    restart_runtime(platform)
    agents = stage.enter_context(Agents(stage.tenant(platform).member()))

    def run():
        began = time.perf_counter()
        launched = agents.launch(PROMPT, "reader")
        agents.events(launched)
        seconds = time.perf_counter() - began
        script.check("Wakeline", [text for kind, text in agents.transcript(launched) if kind != "tool_call"])
        record = agents.run(launched.run_id)
        assert (record.termination, record.usage.total.complete) == (TERMINATION_COMPLETED, True)
        # Besides the steps: the instructions, the prompt and the last model call.
        assert (record.model_calls, record.step_count) == (STEPS + 1, 2 * STEPS + 3)
        return 1000 * seconds / STEPS

    return run


def langgraph_agent(stage, script):
    agent = stage.program("langgraph_agent", peer="langgraph", LANGSMITH_TRACING="false")
    agent("prepare", database_url=stage.database(), model_url=script.url, instructions=INSTRUCTIONS, notes=script.notes)

    def run(**options):
        seconds, texts = agent("run", prompt=PROMPT, **options)
        script.check("LangGraph", texts)
        return 1000 * seconds / STEPS

    return run
