"""The blocking client's streams and `run`, against a runtime that misbehaves on purpose."""

import gc
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import wakeline
from wakeline import _run
from wakeline.runtime.v1 import service_pb2 as pb
from wakeline.runtime.v1 import service_pb2_grpc as pb_grpc
from wakeline_chassis.errors import Overloaded
from wakeline_chassis.identity.verifier import TokenExpired
from wakeline_chassis.rpc.status import _status
from wakeline_chassis.rpc.stream_time_limits import StreamEnded

DONE = pb.RunResponse(termination="TERMINATION_COMPLETED", answer="Done.")


def refuse(context, error):
    code, status = _status(error)
    context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
    context.abort(code, status.message)


def wait_for_cancellation(context):
    ended = threading.Event()
    if context.add_callback(ended.set):
        ended.wait(30)


@pytest.fixture
def serve():
    """Serves the given methods of the runtime, and returns a client and the server."""
    with ThreadPoolExecutor(8) as pool:
        server = grpc.server(pool)
        addresses = {"runtime": f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"}

        def serve(**methods):
            servicer = pb_grpc.RuntimeServiceServicer()
            vars(servicer).update(methods)
            pb_grpc.add_RuntimeServiceServicer_to_server(servicer, server)
            server.start()
            return client, server

        with wakeline.Client(addresses=addresses, token="made-up", limit_wait=0) as client:
            yield serve
        server.stop(None).wait()


def test_a_stream_that_its_reader_leaves_is_freed(serve):
    def follow(_request, context):
        yield pb.SubscribeEventsResponse(event={"sequence": 1})
        wait_for_cancellation(context)

    def calls():
        gc.collect()
        return sum(type(each).__name__ == "_CallState" for each in gc.get_objects())

    client, _ = serve(SubscribeEvents=follow)
    before, events = calls(), client.events("e")
    next(events)
    assert calls() == before + 1
    events.close()
    assert calls() == before


def test_a_silent_stream_fails_when_its_server_goes_away(serve):
    def stop(_request, context):
        server.stop(None)
        wait_for_cancellation(context)
        return iter(())

    client, server = serve(Run=stop)
    threads = ThreadPoolExecutor(1)
    with pytest.raises(wakeline.Unavailable):
        threads.submit(list, client.runtime.Run(pb.RunRequest())).result(timeout=30)


def test_a_run_that_waits_for_a_free_stream_is_launched_and_does_not_give_up(serve, monkeypatch):
    monkeypatch.setattr(_run, "FAILOVER_SECONDS", 0.01)
    launches = []

    def launch(request, _context):
        launches.append(request)
        return pb.LaunchResponse()

    def run(request, context):
        if len(launches) < 3:
            refuse(context, Overloaded("A tenant may have 128 open streams.", retry_after=0.02))
        assert launches == [request.launch] * 3
        yield DONE

    client, _ = serve(Launch=launch, Run=run)
    assert client.run("clerk", "Go.").answer == "Done."


def test_a_token_that_expires_soon_after_a_restart_is_read_again_but_only_once(serve):
    failures = [StreamEnded("The replica is stopping."), TokenExpired()]

    def run(_request, context):
        # The headers keep gRPC from retrying.
        context.send_initial_metadata(())
        if failures:
            refuse(context, failures.pop(0))
        yield DONE

    client, _ = serve(Run=run)
    assert client.run("clerk", "Go.").answer == "Done."
    failures += [TokenExpired(), TokenExpired()]
    with pytest.raises(wakeline.Unauthenticated):
        client.run("clerk", "Go.")


def test_an_error_crosses_from_a_worker_process_whole(serve):
    failed = pb.RunResponse(run_id="r", termination="TERMINATION_FAILED", error={"reason": "WHY", "message": "Why."})
    client, _ = serve(Run=lambda _request, _context: iter([failed]))
    with pytest.raises(wakeline.TurnFailed) as caught:
        client.run("clerk", "Go.", execution_id="e")

    copied = pickle.loads(pickle.dumps(caught.value))  # noqa: S301

    assert (type(copied), str(copied), vars(copied)) == (wakeline.TurnFailed, "Why.", vars(caught.value))
