"""Prints the results of an evaluation, as tables or as JSON."""

import statistics
from collections.abc import Iterable, Sequence
from typing import Any

from tools.review_eval.reviewing import CommitReview
from tools.review_eval.scoring import findings_of
from wakeline._usage_tally import Tally
from wakeline.publisher.v1.assessment_pb2 import Finding
from wakeline.type.v1.usage_pb2 import Cost
from wakeline_cli.views import output
from wakeline_cli.views.table import one_line, table
from wakeline_wording import figures

_HEADINGS = ("COMMIT", "FOUND", "OTHER", "CALLS", "FIRST REQUEST", "TOKENS IN", "TOKENS OUT", "COST", "RUN")


def print_report(reviews: Sequence[CommitReview]) -> None:
    for review in reviews:
        output.heading(_name(review))
        if review.error:
            output.line(f"Not reviewed: {review.error}")
        for case in review.faults:
            findings = findings_of(case, review.findings)
            output.line(one_line(f"{'Found' if findings else 'Missed'}: {case.fault or case.path}"))
            _print_findings(findings)
        if review.other_findings:
            output.line("Other findings:")
            _print_findings(review.other_findings)

    output.heading("Figures")
    rows = [(_name(review), *_figures([review]), review.run.run_id) for review in reviews]
    table(_HEADINGS, [*rows, ("Total", *_figures(reviews), "")])
    totals = _totals(reviews)
    output.line(f"The median review took {totals['median_model_calls']:g} model calls.")
    output.line("A fault counts as found by a finding's place or words. Read the findings above to confirm it.")
    if totals["not_reviewed"]:
        output.line(f"The figures leave out what {figures.plural(totals['not_reviewed'], 'failed review')} spent.")


def print_json(reviews: Sequence[CommitReview]) -> None:
    commits = [
        {
            "repository": review.cases[0].repository,
            "commit": review.cases[0].commit,
            "run_id": review.run.run_id,
            "error": review.error,
            **_totals([review]),
            "cases": [
                case.model_dump() | {"findings": [output.to_dict(each) for each in findings_of(case, review.findings)]}
                for case in review.faults
            ],
            "others": [output.to_dict(each) for each in review.other_findings],
        }
        for review in reviews
    ]
    output.print_json({"commits": commits, "totals": _totals(reviews)})


def _totals(reviews: Sequence[CommitReview]) -> dict[str, Any]:
    runs = [review.run for review in reviews if not review.error]
    return {
        "faults": sum(len(review.faults) for review in reviews),
        "found": sum(len(review.found) for review in reviews),
        "other_findings": sum(len(review.other_findings) for review in reviews),
        "not_reviewed": len(reviews) - len(runs),
        "model_calls": sum(run.model_calls for run in runs),
        "median_model_calls": statistics.median([run.model_calls for run in runs] or [0]),
        "first_request_tokens": sum(review.first_request_tokens for review in reviews),
        "input_tokens": sum(run.usage.input.value for run in runs),
        "output_tokens": sum(run.usage.output.value for run in runs),
        "cost": output.to_dict(_cost(reviews)),
    }


def _figures(reviews: Sequence[CommitReview]) -> list[str]:
    totals = _totals(reviews)
    counts = ("other_findings", "model_calls", "first_request_tokens", "input_tokens", "output_tokens")
    found = f"{totals['found']} of {totals['faults']}"
    return [found, *(f"{totals[name]:,}" for name in counts), figures.money(_cost(reviews))]


def _cost(reviews: Sequence[CommitReview]) -> Cost:
    return Tally.total(Tally.of_cost(review.run.cost) for review in reviews).cost()


def _print_findings(findings: Iterable[Finding]) -> None:
    for finding in findings:
        output.line(one_line(f"{figures.finding_location(finding)}  {finding.body}"), indent=4)


def _name(review: CommitReview) -> str:
    return one_line(f"{review.cases[0].repository}@{review.cases[0].commit[:10]}")
