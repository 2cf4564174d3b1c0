"""Launches and follows executions, and kills or pauses the replicas that run them."""

import signal
import threading
import uuid
from contextlib import contextmanager, suppress

import psutil

import wakeline
from tests.support.scripted_model import Say
from tests.support.waiting import eventually
from wakeline._entry_text_and_media import text_of
from wakeline.history.v1.entry_pb2 import EntryKind
from wakeline.runtime.v1 import execution_pb2
from wakeline.runtime.v1 import service_pb2 as pb
from wakeline.trajectory.v1 import service_pb2 as trajectory_pb2


def status(execution):
    return execution_pb2.ExecutionStatus.Name(execution.status).removeprefix("EXECUTION_STATUS_").lower()


def of_kind(events, kind):
    return [getattr(event, kind) for event in events if event.HasField(kind)]


def in_order(*replies):
    """A script that gives these replies, by how many tool results a request holds, and then "Done."."""

    def answer(request):
        answered = 0
        for reply in replies:
            if answered == len(request.tool_results):
                return reply
            answered += len(reply.calls)
        return Say("Done.")

    return answer


class Held:
    """Wraps a script, so that each request waits for `release`."""

    def __init__(self, answer=lambda request: Say("Done.")):
        self.answer, self.release, self.waiting = answer, threading.Event(), []

    def __call__(self, request):
        self.waiting.append(request)
        self.release.wait(120)
        return self.answer(request)


class Agents:
    """One caller's view of the runtime. It stops what a test leaves at work."""

    def __init__(self, client):
        self.client, self.runtime, self._launched = client, client.runtime, []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for execution_id in self._launched:
            with suppress(wakeline.WakelineError):
                self.runtime.Stop(pb.StopRequest(execution_id=execution_id, grace_period={}))

    def launch(self, prompt="Go.", profile="clerk", **fields):
        request = pb.LaunchRequest(**{"execution_id": uuid.uuid4().hex, "profile": profile, "prompt": prompt, **fields})
        launched = self.runtime.Launch(request)
        self._launched.append(launched.execution_id)
        return launched

    def resume(self, launched, prompt="", input_id=None):
        request = pb.ResumeRequest(
            execution_id=launched.execution_id, input_id=input_id or uuid.uuid4().hex, prompt=prompt
        )
        return self.runtime.Resume(request).run_id

    def stop(self, launched, reason="Enough.", **fields):
        return self.runtime.Stop(pb.StopRequest(execution_id=launched.execution_id, reason=reason, **fields)).execution

    def set_mode(self, launched, mode):
        return self.runtime.SetMcpMode(
            pb.SetMcpModeRequest(execution_id=launched.execution_id, mcp_mode=mode)
        ).execution

    def get(self, launched):
        return self.runtime.GetExecution(pb.GetExecutionRequest(execution_id=launched.execution_id)).execution

    def events(self, launched, after=0):
        """Returns the execution's events until it is idle or has ended."""
        request = pb.SubscribeEventsRequest(execution_id=launched.execution_id, after_sequence=after, until_idle=True)
        return [response.event for response in self.runtime.SubscribeEvents(request, timeout=120)]

    def idle(self, launched):
        self.events(launched)
        return self.get(launched)

    def entries(self, launched):
        return list(self.client.entries(launched.session_id))

    def transcript(self, launched):
        """Returns the session's entries as (kind, text), without the instructions."""
        kinds = (
            (EntryKind.Name(e.kind).removeprefix("ENTRY_KIND_").lower(), text_of(e)) for e in self.entries(launched)
        )
        return [(kind, text) for kind, text in kinds if kind != "system"]

    def results(self, launched):
        return [text for kind, text in self.transcript(launched) if kind == "tool_result"]

    def run(self, run_id):
        """Returns the run once it has ended and all of its steps have arrived."""

        def whole():
            with suppress(wakeline.NotFound, wakeline.Unavailable):
                run = self.client.trajectory.GetRun(trajectory_pb2.GetRunRequest(run_id=run_id)).run
                return run.termination and run.agent_id and not run.missing_steps and run

        return eventually(whole, timeout=90)

    def calls(self, run_id):
        self.run(run_id)
        return self.client.trajectory.ListObservations(trajectory_pb2.ListObservationsRequest(run_id=run_id)).calls


def runtime_process(platform):
    def running():
        # One that is stopping may be gone by the time that it is looked at.
        with suppress(psutil.NoSuchProcess):
            pid = platform.status().services["runtime"].pid
            return pid and psutil.Process(pid)

    return eventually(running)


def restart_runtime(platform, how=signal.SIGKILL):
    """Returns once the supervisor has started it again."""
    old = runtime_process(platform)
    old.send_signal(how)
    eventually(lambda: runtime_process(platform).pid != old.pid)
    platform.wait_until_healthy()


@contextmanager
def paused(process):
    process.suspend()
    try:
        yield
    finally:
        process.resume()
