"""A test client for the trajectory service's gRPC, OTLP and command line interfaces, using one token."""

import json
from contextlib import ExitStack

import grpc
import httpx
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2_grpc import TraceServiceStub

import wakeline
from tests.support.cli_runner import Shell
from tests.support.trace_builders import logs_request, request
from wakeline.trajectory.v1 import service_pb2 as pb
from wakeline_cli.paging import pages


class Endpoints(ExitStack):
    def __init__(self, platform, token, at):
        super().__init__()
        self.platform, self.token, self.at = platform, token, at
        self.client = self.enter_context(wakeline.Client(token=token, addresses={"trajectory": at.grpc}))
        self.rpc = self.client.trajectory
        self._authorization = {"authorization": f"Bearer {token}"}
        self._http = self.enter_context(httpx.Client(transport=httpx.HTTPTransport(verify=False), timeout=60))

    def post(self, body, content_type="application/x-protobuf", path="/v1/traces", **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers = {**self._authorization, "content-type": content_type, **headers}
        return self._http.post(f"{self.at.http}{path}", content=body, headers=headers)

    def try_export(self, *spans, **headers):
        """Sends an OTLP export, and returns its `partial_success`, which counts the rejected items."""
        answer = self.post(request(*spans).SerializeToString(), **headers)
        assert answer.status_code == 200, answer.content
        return ExportTraceServiceResponse.FromString(answer.content).partial_success

    def try_export_logs(self, *records):
        """Sends an OTLP export, and returns its `partial_success`, which counts the rejected items."""
        answer = self.post(logs_request(*records).SerializeToString(), path="/v1/logs")
        assert answer.status_code == 200, answer.content
        return ExportLogsServiceResponse.FromString(answer.content).partial_success

    def export(self, *spans):
        """Exports spans, asserts that all were accepted, and returns the first span's run."""
        assert not self.try_export(*spans).rejected_spans
        return self.run(spans[0].trace_id.hex())

    def export_over_grpc(self, export):
        with grpc.insecure_channel(self.at.grpc) as channel:
            return TraceServiceStub(channel).Export(export, metadata=list(self._authorization.items()), timeout=60)

    def record(self, *parts, run_id="r"):
        """Records each part in its own request, and returns the run."""
        for part in parts:
            self.rpc.RecordRuns(pb.RecordRunsRequest(runs=[{"run_id": run_id, **part}]))
        return self.run(run_id)

    def run(self, run_id):
        return self.rpc.GetRun(pb.GetRunRequest(run_id=run_id)).run

    def run_ids(self, **filters):
        return [run.run_id for page in pages(self.rpc.ListRuns, pb.ListRunsRequest(**filters)) for run in page.runs]

    def steps(self, run_id, page_size=1000):
        listed = pages(self.rpc.ListSteps, pb.ListStepsRequest(run_id=run_id, page_size=page_size))
        return [step for page in listed for step in page.steps]

    def calls(self, run_id, page_size=1000):
        listed = pages(self.rpc.ListObservations, pb.ListObservationsRequest(run_id=run_id, page_size=page_size))
        return [call for page in listed for call in page.calls]

    def read(self, run_id, step_id, part, offset=0):
        asked = pb.ReadStepRequest(run_id=run_id, step_id=step_id, part=f"STEP_PART_{part}", offset=offset)
        return b"".join(chunk.data for chunk in self.rpc.ReadStep(asked))

    def read_json(self, run_id, step_id, part):
        return json.loads(self.read(run_id, step_id, part))

    def everything(self, run_id):
        """Returns a run without its id, its steps and its calls, for comparison with another run."""
        run = self.run(run_id)
        run.ClearField("run_id")
        return run, self.steps(run_id), self.calls(run_id)

    def summary(self, **scope):
        return self.rpc.SummarizeUsage(pb.SummarizeUsageRequest(**scope)).total

    def statistics(self, by="UNSPECIFIED", **scope):
        """Returns a summary with the groups of all its pages."""
        first, *rest = pages(
            self.rpc.SummarizeUsage, pb.SummarizeUsageRequest(group_by=f"USAGE_GROUPING_{by}", **scope)
        )
        first.groups.extend(group for page in rest for group in page.groups)
        return first

    def groups(self, by, **scope):
        asked = pb.SummarizeUsageRequest(group_by=f"USAGE_GROUPING_{by}", **scope)
        return {group.key: group.summary for page in pages(self.rpc.SummarizeUsage, asked) for group in page.groups}

    def delete(self, run_id):
        self.rpc.DeleteRun(pb.DeleteRunRequest(run_id=run_id))

    def cli(self, *arguments, check=True):
        result = Shell(self.platform, self.token).run(*arguments)
        assert not check or result.returncode == 0, result.stderr
        return result


def flags(figure):
    """Returns a token count or a cost as (value, known, complete)."""
    return figure.value if hasattr(figure, "value") else figure.amount, figure.known, figure.complete
