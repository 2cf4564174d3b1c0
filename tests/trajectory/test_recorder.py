import asyncio
import contextlib
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

import wakeline
from tests.trajectory.service_client import flags
from wakeline.trajectory.v1 import observation_pb2 as observed
from wakeline.type.v1 import termination_pb2


class ProviderError(Exception):
    def __init__(self, status_code):
        super().__init__("marker: the key sk-marker was refused at https://marker.example")
        self.status_code = status_code


def ask(run, tokens=10, **about):
    with run.model_call(**about) as call, call.attempt() as attempt:
        attempt.answered("yes", input_tokens=tokens, output_tokens=1, cached_tokens=0)


def test_a_calls_retry_and_repair_are_recorded(author):
    messages = [{"role": "user", "content": "Is it cold?"}]
    with wakeline.Recorder(author.client, agent_id="triage", model="gpt-4o", labels={"team": "a"}) as recorder:
        with recorder.model_call(messages, backend="openai", stage="plan", section=0, prompt_id="p") as call:
            messages.append("changed afterwards")
            with contextlib.suppress(ProviderError), call.attempt(capacity_wait=2):
                raise ProviderError(429)
            with call.attempt() as attempt:
                attempt.answered("{", input_tokens=100, output_tokens=1, cached_tokens=0)
                attempt.malformed()
            with call.attempt() as attempt:
                attempt.answered("{}", input_tokens=200, output_tokens=2, cached_tokens=100)
        with recorder.tool_call("weather", {"city": "Tromsø"}, asked_by=call) as tool:
            tool.result = "4 °C"
        assert recorder.flush()
        assert not author.run(recorder.run_id).termination

    run, (asked, used), (stored,) = author.everything(recorder.run_id)
    assert (run.termination, run.agent_id, dict(run.labels)) == (
        termination_pb2.TERMINATION_COMPLETED,
        "triage",
        {"team": "a"},
    )
    assert (run.model_calls, run.provider_attempts, run.transient_retries, run.structural_repairs) == (1, 3, 1, 1)
    assert (flags(run.usage.total), flags(run.cost)) == ((303, True, True), ("0.000655", True, True))
    assert author.read_json(recorder.run_id, asked.step_id, "MESSAGES") == messages[:1]
    assert (asked.output.text, used.input.text, used.call_id) == ("{}", '{"city": "Tromsø"}', stored.call_id)
    ends = [event for event in stored.events if event.kind == observed.CALL_EVENT_KIND_ATTEMPT_FINISHED]
    assert [(event.generation, event.attempt, event.status_code) for event in ends] == [
        (0, 1, 429),
        (0, 2, 0),
        (1, 1, 0),
    ]
    assert (stored.events[-1].capacity_wait.seconds, stored.events[2].HasField("retry_delay")) == (2, True)
    snapshot = recorder.snapshot()
    assert (snapshot.summary.usage, snapshot.calls[0].events) == (run.usage, stored.events)


@pytest.mark.parametrize(
    ("error", "kind", "tokens"),
    [
        (ProviderError(503), observed.FAILURE_KIND_PROVIDER_ERROR, (0, True, True)),
        (TimeoutError("marker"), observed.FAILURE_KIND_TIMEOUT, (0, False, False)),
    ],
)
def test_a_failure_reaches_the_agent_and_its_text_is_never_recorded(author, state, error, kind, tokens):
    recorder = wakeline.Recorder(author.client)
    about = {"backend": "https://marker.example", "stage": "a marker", "profile": "sk-marker0123456789abcdef"}
    with pytest.raises(type(error)), recorder, recorder.model_call(**about) as call, call.attempt():
        raise error
    run, (step,), (stored,) = author.everything(recorder.run_id)
    assert (run.termination, flags(run.usage.input), step.failed) == (termination_pb2.TERMINATION_FAILED, tokens, True)
    assert (stored.failure_kind, stored.events[-1].retries_exhausted) == (kind, True)
    assert not state.holds("marker")


async def test_threads_and_tasks_share_a_recorder_and_a_snapshot_is_detached(author):
    async def task():
        with recorder.model_call() as call, call.attempt() as attempt:
            await together.wait()
            attempt.answered(input_tokens=10, output_tokens=1)

    together = asyncio.Barrier(50)
    async with wakeline.Recorder(author.client, close_timeout=60) as recorder:
        ask(recorder)
        early = recorder.snapshot()
        early.calls[0].ClearField("events")
        with ThreadPoolExecutor(8) as pool:
            threads = pool.map(lambda _: ask(recorder), range(349))
            await asyncio.gather(*(task() for _ in range(50)))
            list(threads)
    snapshot, run = recorder.snapshot(), author.run(recorder.run_id)
    assert (len(early.calls), early.summary.model_calls, snapshot.summary.model_calls, run.step_count) == (
        1,
        1,
        400,
        400,
    )
    assert flags(run.usage.total) == flags(snapshot.summary.usage.total) == (4400, True, True)
    assert [call.call_id for call in snapshot.calls] == [call.call_id for call in author.calls(recorder.run_id)]


def test_an_overflow_is_announced_and_marks_the_run_incomplete(author, caplog):
    recorder = wakeline.Recorder(author.client, buffer_bytes=20_000)
    ask(recorder)
    recorder.prompt("x" * 20_000)
    assert (recorder.dropped, recorder.close(), "buffer is full" in caplog.text) == (1, False, True)
    run = author.run(recorder.run_id)
    assert (run.dropped_records, flags(run.usage.total), run.cost.complete) == (1, (11, True, False), False)
    assert run.termination


def test_a_service_that_never_answers_neither_blocks_nor_breaks_the_agent(caplog):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        addresses = {"trajectory": f"127.0.0.1:{silent.getsockname()[1]}"}
        with wakeline.Client(token="t", addresses=addresses) as client:
            recorder = wakeline.Recorder(client, buffer_bytes=50_000, close_timeout=0)
            for _ in range(100):
                ask(recorder)
            assert (recorder.dropped > 0, recorder.snapshot().summary.usage.total.value) == (True, 1100)
            assert not recorder.close()
    assert "was not sent in full" in caplog.text


def test_the_recorder_survives_a_restart_of_the_service(author, platform):
    with wakeline.Recorder(author.client, close_timeout=90) as recorder:
        platform.kill("trajectory")
        ask(recorder)
    assert (recorder.dropped, flags(author.run(recorder.run_id).usage.total)) == (0, (11, True, True))


def test_a_refusal_is_reported_and_not_raised(author, endpoints_for, caplog):
    endpoints_for("colleague").record({}, run_id="his")
    recorder = wakeline.Recorder(author.client, run_id="his")
    ask(recorder)
    assert (recorder.close(), "No such run" in caplog.text) == (False, True)


def test_whatever_the_agent_hands_over_is_recorded_or_left_out(author):
    circle = []
    circle.append(circle)
    with wakeline.Recorder(author.client) as recorder:
        for value in (circle, "half \ud83d\0", {"set": {1}}, b"bytes"):
            with recorder.tool_call("a\0b" * 200, value) as tool:
                tool.result = value
        ask(recorder, tokens=-5, section="first")
        with recorder.model_call() as call:
            for _ in range(150):
                with contextlib.suppress(ProviderError), call.attempt():
                    raise ProviderError(500)
    run = author.run(recorder.run_id)
    assert (run.step_count, run.dropped_records, run.provider_attempts, run.usage.input.complete) == (6, 0, 151, False)
    with pytest.raises(ValueError, match="session_id"):
        wakeline.Recorder(author.client, session_id="a\nb")


def test_an_answer_without_counts_is_not_made_free_by_a_later_error(author):
    def ask_and_fail():
        with recorder.model_call() as call, call.attempt() as attempt:
            attempt.answered("yes")
            raise ProviderError(500)

    with wakeline.Recorder(author.client) as recorder, pytest.raises(ProviderError):
        ask_and_fail()
    assert flags(author.run(recorder.run_id).usage.total) == (0, False, False)


def test_an_error_whose_fields_raise_reaches_the_agent_as_it_is(author):
    class UnansweredError(Exception):
        @property
        def response(self):
            raise RuntimeError("There is no response.")

    recorder = wakeline.Recorder(author.client)
    with pytest.raises(UnansweredError), recorder, recorder.model_call() as call, call.attempt():
        raise UnansweredError
    assert [each.failure_kind for each in author.calls(recorder.run_id)] == [observed.FAILURE_KIND_OTHER]


def test_one_hour_cache_writes_and_the_service_tier_reach_the_price(author):
    counts = {"input_tokens": 1000, "output_tokens": 0, "cached_tokens": 0, "cache_write_tokens": 1000}
    with wakeline.Recorder(author.client, model="claude-sonnet-4-5") as recorder:
        for tiers in (["standard"], ["scale"], ["standard", "batch"]):
            with recorder.model_call() as call:
                for tier in tiers:
                    with call.attempt() as attempt:
                        attempt.answered("yes", **counts, cache_write_1h_tokens=1000, service_tier=tier)
    costs = {call.events[-1].service_tier: flags(call.summary.cost) for call in author.calls(recorder.run_id)}
    assert costs == {"standard": ("0.006", True, True), "scale": ("0", False, False), "mixed": ("0", False, False)}


def test_other_charges_make_the_cost_incomplete(author):
    with wakeline.Recorder(author.client, model="gpt-4o") as run, run.model_call() as call, call.attempt() as attempt:
        attempt.answered("yes", input_tokens=1000, output_tokens=0, cached_tokens=0, other_charges=True)
    assert flags(author.run(run.run_id).cost) == ("0.0025", True, False)
