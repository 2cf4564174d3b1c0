"""Prints the parts of a run that several commands show: overview, verdict, findings, cost and publications."""

import sys
from collections.abc import Iterable

from wakeline.publisher.v1.assessment_pb2 import SEVERITY_ERROR, Assessment, Category, Finding, Severity
from wakeline.publisher.v1.service_pb2 import GetPublicationResponse
from wakeline.trajectory.v1.run_pb2 import Run
from wakeline.type.v1 import receipt_pb2
from wakeline.type.v1.receipt_pb2 import ObjectKind, PublicationStatus, PublishedObject
from wakeline_cli import terminal
from wakeline_cli.views import listing, output
from wakeline_wording import csv_export, figures, outcomes, reasons, skipped_files

RUNS: listing.Columns = {
    "RUN": lambda each: each.run_id,
    "STARTED": lambda each: figures.timestamp(each.start_time),
    "STATUS": figures.status,
    "TOKENS": lambda each: figures.tokens(each.usage.total),
    "COST": lambda each: figures.money(each.cost),
    "VERSION": lambda each: each.agent_version,
    "ABOUT": lambda each: each.pull_request or each.name or each.agent_id,
}


def overview(run: Run) -> None:
    took = ""
    if run.HasField("start_time") and run.HasField("end_time"):
        took = f" after {(run.end_time.ToMilliseconds() - run.start_time.ToMilliseconds()) / 1000:.1f} s"
    facts = {
        "Name": run.name,
        "Reviewed": run.pull_request,
        "Agent": figures.agent(run),
        "Model": run.model,
        "Owner": run.owner,
        "Session": run.session_id,
        "Parent": run.parent_run_id,
        "Replay": run.replay_id,
        "Repeats": run.source_run_id,
        "Started": figures.timestamp(run.start_time),
        "Labels": ", ".join(f"{key}={value}" for key, value in sorted(run.labels.items())),
        "Text": "erased with its session" if run.erased else "",
    }
    output.fields(f"Run {run.run_id}: {figures.status(run)}{took}", facts)


def csv(runs: Iterable[Run]) -> None:
    named = ("run_id", "name", "owner", "agent_id", "model", "session_id", "parent_run_id", "pull_request")
    rows = (
        [
            *(getattr(run, name) for name in named),
            run.start_time.ToJsonString() if run.HasField("start_time") else "",
            figures.status(run),
            run.model_calls,
            *csv_export.spending(run.usage, run.cost),
            run.agent_version,
        ]
        for run in runs
    )
    header = [*named, "start_time", "status", "model_calls", *csv_export.SPENDING, "agent_version"]
    csv_export.write_csv(sys.stdout, header, rows)


def review(assessment: Assessment, run: Run) -> None:
    """Prints an assessment's verdict, and then its findings with the links from the run's receipts."""
    urls = {each.finding_key: each.url for each in _objects(run)}
    _verdict(assessment)
    for each in assessment.findings:
        finding(each, urls.get(each.key, "Not published inline."))


def stored_review(stored: GetPublicationResponse) -> None:
    """Prints an assessment's verdict, and then its findings, each with its thread or the reason that it has none."""
    _verdict(stored.assessment)
    for each in stored.assessment.findings:
        finding(each, outcome(each, stored))


def outcome(of: Finding, stored: GetPublicationResponse) -> str:
    threads = (each.url for each in stored.publication.receipt.objects if each.finding_key == of.key)
    where = next(threads, None) or f"{reasons.explain_finding(of, stored)}."
    decided = outcomes.of_finding(of.key, stored)
    return f"{where}\n{outcomes.explain(decided)}" if decided else where


def finding(of: Finding, outcome: str) -> None:
    kind = f"{figures.enum_label(Severity, of.severity)}, {figures.enum_label(Category, of.category)}"
    terminal.stdout.print()
    style = "red" if of.severity == SEVERITY_ERROR else "yellow"
    output.line(f"{figures.finding_location(of)}  {kind}  {of.key}", style=style)
    output.line(of.body, indent=4)
    output.line(outcome, indent=4, style="dim")


def _verdict(assessment: Assessment) -> None:
    output.line(f"Score {assessment.score}/5" if assessment.complete else "Incomplete review", style="bold")
    gaps = (*assessment.coverage.limitations, *skipped_files.as_lines(assessment.coverage))
    for text in (assessment.summary, assessment.rationale, *gaps):
        if text:
            output.line(text)


def cost(run: Run, *, has_children: bool = False) -> None:
    output.heading("Cost, with child runs" if has_children else "Cost")
    again = {"retried": run.transient_retries, "repaired": run.structural_repairs}
    times = "".join(f", {how} {figures.plural(count, 'time')}" for how, count in again.items() if count)
    output.labelled("Calls", f"{run.model_calls:,} to the model{times}")
    output.labelled("Tokens", figures.usage(run.usage))
    output.labelled("Price", figures.money(run.cost))
    for gap in reasons.explain_missing_records(run):
        output.labelled("Missing", gap)


def published(run: Run) -> None:
    if not run.receipts:
        return
    output.heading("Published")
    conclusion = next((receipt.conclusion for receipt in reversed(run.receipts) if receipt.conclusion), "in progress")
    for each in {each.url: each for each in _objects(run) if each.kind != receipt_pb2.OBJECT_KIND_FINDING}.values():
        note = f" ({conclusion})" if each.kind == receipt_pb2.OBJECT_KIND_CHECK else ""
        output.labelled(figures.enum_label(ObjectKind, each.kind).capitalize(), each.url + note)
    for receipt in run.receipts:
        if receipt.status != receipt_pb2.PUBLICATION_STATUS_PUBLISHED:
            what = figures.enum_label(receipt_pb2.PublicationKind, receipt.kind)
            status = figures.enum_label(PublicationStatus, receipt.status)
            output.line(f"The {what} was {status}: {receipt.code}. {reasons.explain_receipt(receipt)}")


def _objects(run: Run) -> Iterable[PublishedObject]:
    return sorted((each for receipt in run.receipts for each in receipt.objects), key=lambda each: each.kind)
