"""Reports a job's review through annotations, the job's summary and the step's outputs, and applies the gate."""

import json
from collections.abc import Iterator

from wakeline_cli import terminal
from wakeline_cli.ci.job import Job, write_outputs, write_summary
from wakeline_cli.ci.review_job import JobReview, Skipped, review_commit
from wakeline_cli.ci.settings import Settings
from wakeline_cli.error_translation import to_cli_error
from wakeline_cli.errors import CliError
from wakeline_cli.review.results import GateFailed, check_gate
from wakeline_cli.views import annotations, review_markdown, review_sarif
from wakeline_wording import figures
from wakeline_wording.safe_markdown import code, fenced, sanitize

_TITLE = "Wakeline"
_SARIF_FILE = "wakeline.sarif"


def review_and_report(job: Job, settings: Settings, *, as_json: bool) -> None:
    """Runs the job's review. Raises `CliError` if the job must fail, after everything has been reported."""
    skipped, review = "", JobReview()
    try:
        if job.pull:
            review = review_commit(job, job.pull, settings)
    except Skipped as reason:
        skipped = f"This commit was not reviewed. {reason}"
    except Exception as error:
        if not (failure := to_cli_error(error)):
            raise
        review.failure = failure
    failure = review.failure or _gate_failure(review, skipped, settings)
    notes = [skipped] if skipped and not failure else list(_notes(job, review))

    outputs = _outputs(review, settings)
    write_outputs(outputs)
    write_summary("\n\n".join(_summary(job, review, failure, notes, outputs)))
    if as_json:
        terminal.print_json(outputs)
    else:
        _annotate(review, failure, notes, is_warning=bool(skipped or review.missing_permissions))
    if failure:
        raise failure


def _gate_failure(review: JobReview, skipped: str, settings: Settings) -> CliError | None:
    if skipped and settings.fail_on is not None:
        return GateFailed(skipped)
    try:
        check_gate([review.result] if review.result else [], settings.fail_on)
    except GateFailed as failure:
        return failure
    return None


def _notes(job: Job, review: JobReview) -> Iterator[str]:
    if not job.pull:
        yield f"A {job.event_name} event has no pull request of its own, so there is nothing to review."
    if review.earlier:
        posted = "This job posted what was missing" if review.finished_posting else "Its check"
        yield f"An earlier job reviewed this commit, so no model was called. {posted}: {review.earlier.check_url}"
    if review.missing_permissions and job.restriction == "fork":
        yield "GitHub gives a fork's pull request a read-only token, so the review is only in this job."
    elif review.missing_permissions:
        missing = " and ".join(f"`{each}`" for each in review.missing_permissions)
        yield f"The review is only in this job. To post it, add {missing} to the workflow's permissions."


def _annotate(review: JobReview, failure: CliError | None, notes: list[str], *, is_warning: bool) -> None:
    if failure:
        annotations.annotate("error", failure.message, title=_TITLE)
    for note in notes:
        annotations.annotate("warning" if is_warning else "notice", note, title=_TITLE)
    # Posted findings are already on their lines, where an annotation would repeat each.
    if review.result and (review.missing_permissions or review.failure):
        annotations.annotate_reviews([review.result])
    elif review.result:
        terminal.stdout.print(f"{review.result.title}, with {figures.plural(len(review.result.findings), 'finding')}.")


def _outputs(review: JobReview, settings: Settings) -> dict[str, str]:
    outputs = {"complete": json.dumps(bool(review.result and review.result.assessment.complete))}
    if result := review.result:
        sarif = settings.output_folder / _SARIF_FILE
        sarif.write_text(json.dumps(review_sarif.document([result])), encoding="ascii")
        outputs |= {"score": str(result.assessment.score), "findings": str(len(result.findings)), "sarif": str(sarif)}
    if review.record:
        outputs |= {"run-id": review.run_id, "record": str(review.record), "artifact": f"wakeline-{review.run_id}"}
    return outputs


def _summary(
    job: Job, review: JobReview, failure: CliError | None, notes: list[str], outputs: dict[str, str]
) -> Iterator[str]:
    if not review.result:
        yield f"## {_TITLE}: no review"
    yield from map(sanitize, [failure.message, *notes] if failure else notes)
    if review.result:
        yield review_markdown.document([review.result])
    if not (review.run and review.record):
        return
    calls, tokens = figures.plural(review.run.model_calls, "model call"), figures.tokens(review.run.usage.total)
    yield f"## Why, and what it cost\n\n{calls}. Tokens: {tokens}. Price: {figures.money(review.run.cost)}."
    commands = [f"wakeline runs import {review.record.name}", f"wakeline why {review.run_id}"]
    if job.is_on_enterprise_server:
        yield "Upload the action's `record` output in a later step, and then read it on your own machine:"
    else:
        yield f"The artifact {code(outputs['artifact'])} is the run's record. To read it on your own machine:"
        repository = f"{job.server_url.removeprefix('https://')}/{job.repository}"
        commands.insert(0, f"gh run download {job.workflow_run_id} --repo {repository} --name {outputs['artifact']}")
    yield fenced("\n".join(commands), "sh")
