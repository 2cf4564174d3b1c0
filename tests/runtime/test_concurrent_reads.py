"""The read-only calls of one reply run concurrently, and are recorded in order with their own times."""

import pytest

from tests.support.launch_executions import in_order, restart_runtime
from tests.support.scripted_model import Say
from tests.support.waiting import eventually
from wakeline.trajectory.v1.run_pb2 import STEP_KIND_TOOL_CALL
from wakeline.trajectory.v1.service_pb2 import ListStepsRequest
from wakeline_runtime.agents.builtin.tool_runner import MAX_CONCURRENT_READS


@pytest.fixture(autouse=True)
def looks_are_reads(desk):
    desk.looks_are_reads = True


def reply(*names):
    return in_order(Say(calls=[(f"desk__{name}", {"text": str(index)}) for index, name in enumerate(names)]))


def test_a_read_does_not_wait_for_an_earlier_read_but_a_write_does(agents, model, desk):
    model.answer = reply("look_slowly", "look", "post", "look")
    launched = agents.launch()
    eventually(lambda: sorted(desk.calls) == ["look", "look_slowly"])
    assert agents.results(launched) == []
    desk.release.set()
    agents.run(launched.run_id)

    assert model.requests[-1].tool_results == ["look_slowly 0", "look 1", "post 2", "look 3"]
    steps = agents.client.trajectory.ListSteps(ListStepsRequest(run_id=launched.run_id)).steps
    times = {
        step.output.text: (step.start_time.ToNanoseconds(), step.end_time.ToNanoseconds())
        for step in steps
        if step.kind == STEP_KIND_TOOL_CALL
    }
    slow, quick, write, last = (times[text] for text in model.requests[-1].tool_results)
    assert quick[0] < quick[1] < slow[1] <= write[0] < write[1] <= last[0]


def test_concurrent_reads_are_bounded_and_a_stop_says_which_had_begun(agents, model, desk):
    model.answer = reply(*["look_slowly"] * (MAX_CONCURRENT_READS + 2))
    launched = agents.launch()
    eventually(lambda: len(desk.calls) == MAX_CONCURRENT_READS)
    agents.stop(launched)
    agents.idle(launched)
    assert ["was cancelled" in result for result in agents.results(launched)] == [True] * len(desk.calls) + [False] * 2


@pytest.mark.slow
def test_a_crash_repeats_only_the_reads_without_a_recorded_result(agents, model, desk, platform):
    model.answer = reply("look", "look_slowly", "look_slowly")
    launched = agents.launch()
    eventually(lambda: len(desk.calls) == 3 and agents.results(launched))
    restart_runtime(platform)
    desk.release.set()
    agents.idle(launched)
    assert agents.results(launched) == ["look 0", "look_slowly 1", "look_slowly 2"]
    assert sorted(desk.calls) == ["look", *["look_slowly"] * 4]
