"""Records what reviews and threads show about published findings, and emits an event for each change of outcome."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from wakeline.publisher.v1 import outcome_pb2 as pb
from wakeline.publisher.v1.assessment_pb2 import DiffExcerpt, Finding
from wakeline.publisher.v1.events_pb2 import FindingOutcomeChanged
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.shortening import shorten
from wakeline_github_publisher import work_kinds
from wakeline_github_publisher.entities.publication import Publication
from wakeline_github_publisher.entities.published_finding import PublishedFinding, Watch
from wakeline_github_publisher.entities.review_thread import Discussion, ReviewThread
from wakeline_github_publisher.entities.task import Task
from wakeline_github_publisher.outcomes import code_changes, polling
from wakeline_github_publisher.outcomes.rejections import says_the_same
from wakeline_github_publisher.store import findings, threads

_EPOCH = datetime.fromtimestamp(0, UTC)
_BODY_BYTES = 500


@dataclass(frozen=True, slots=True)
class PublishedReview:
    """What one assessment showed on GitHub, and what it left out."""

    task: Task
    publication: Publication
    model: str
    published: Sequence[Finding]
    # These three are by the finding's key. `repeats` has the thread of the rejected one that a finding repeats.
    excerpts: Mapping[str, DiffExcerpt]
    thread_urls: Mapping[str, str]
    repeats: Mapping[str, ReviewThread]
    # All the findings, even withheld ones. None if an omission proves nothing, as in an incomplete review.
    reported: Sequence[Finding] | None
    is_ignored: Callable[[str], bool]


async def record_review(tx: Transaction, review: PublishedReview) -> None:
    """Stores a review's findings, and notes which earlier ones it omits. It is safe to repeat."""
    task = review.task
    if not (review.published or await findings.find_watch(tx, task.subject)):
        return
    await findings.start_watch(tx, Watch(task.subject, task.task_id, tx.now, _EPOCH))
    stored = await findings.lock_all(tx, task.subject)
    markers = {finding.key: task.finding_marker(finding.key) for finding in review.published}
    repeats = {key: _stored_marker(thread, stored) for key, thread in review.repeats.items()}
    new, changed = [], {}
    for finding in review.published:
        if known := stored.get(markers[finding.key]):
            changed[known.marker] = _reported_again(known, review, finding)
        elif review.publication.run_id:
            new.append(_first_reported(review, finding))
    if review.reported is not None:
        reported = {task.finding_marker(finding.key) for finding in review.reported} | set(repeats.values())
        first_reports = [finding for finding in review.reported if _is_first_report(finding, review, stored)]
        for known in stored.values():
            if known.reviewer == task.reviewer and known.marker not in reported:
                changed[known.marker] = _omitted(known, review, first_reports)

    await findings.add(tx, new)
    known_markers = stored.keys() | {each.marker for each in new}
    reports = {key: marker for key, marker in {**markers, **repeats}.items() if marker in known_markers}
    await findings.add_reports(tx, review.publication, reports)
    # This review's run has not heard of an outcome that its finding already had.
    decided = {marker for marker in reports.values() if marker in stored and stored[marker].revision}
    await _save(tx, stored, changed, announce=decided)
    awaits_comparison = any(each.omitted_sha for each in changed.values())
    tx.schedule(work_kinds.OUTCOMES, task.subject, None if awaits_comparison else tx.now + polling.SHORTEST_PAUSE)


async def record_discussion(tx: Transaction, subject: str, discussion: Discussion, read_time: datetime) -> None:
    """Stores what maintainers have decided in the findings' threads, unless a later read is already stored."""
    watch = await findings.find_watch(tx, subject, lock=True)
    if watch is None or watch.read_time > read_time:
        return
    await findings.update_watch(tx, subject, read_time=read_time)
    stored = await findings.lock_all(tx, subject)
    latest = {_stored_marker(thread, stored): thread for thread in discussion.threads}
    # A finding whose comment was deleted keeps its outcome.
    await _save(tx, stored, {key: _decided(stored[key], latest[key]) for key in stored.keys() & latest.keys()})


async def free_keys(tx: Transaction, subject: str, reused: Sequence[ReviewThread]) -> None:
    """Stores these threads' findings under their threads, so that other findings can have their keys."""
    await findings.find_watch(tx, subject, lock=True)
    stored = await findings.lock_all(tx, subject)
    for thread in reused:
        known = stored.get(thread.marker)
        if known and known.thread_id == thread.comment_id:
            await findings.change_marker(tx, known, _marker_with_thread(thread))


async def record_comparisons(tx: Transaction, task: Task, results: Sequence[tuple[PublishedFinding, bool]]) -> None:
    """Stores whether the code of each omitted finding has changed, unless another review has come since."""
    await findings.find_watch(tx, task.subject, lock=True)
    stored, changed = await findings.lock_all(tx, task.subject), {}
    for compared, has_changed in results:
        known = stored.get(compared.marker)
        if known and (known.omitted_sha, known.head_sha) == (compared.omitted_sha, compared.head_sha):
            omission = pb.OUTCOME_FIXED if has_changed else pb.OUTCOME_NOT_REPEATED
            changed[known.marker] = replace(known, omitted_sha="", omission=omission)
            if has_changed and known.outcome == pb.OUTCOME_RESOLVED:
                # The thread was resolved for this fix, so it must not hide the same fault if that returns.
                await threads.close(tx, task, known.thread_id)
    await _save(tx, stored, changed)


def _marker_with_thread(thread: ReviewThread) -> str:
    return f"{thread.marker}:{thread.comment_id}"


def _stored_marker(thread: ReviewThread, stored: Container[str]) -> str:
    return marker if (marker := _marker_with_thread(thread)) in stored else thread.marker


def _first_reported(review: PublishedReview, finding: Finding) -> PublishedFinding:
    task, time = review.task, review.publication.create_time
    return PublishedFinding(
        subject=task.subject,
        marker=task.finding_marker(finding.key),
        connection_id=task.connection_id,
        repository_id=task.repository_id,
        repository=task.repository,
        reviewer=task.reviewer,
        owner=task.owner,
        model=review.model,
        category=finding.category,
        create_time=time,
        finding=_gist(review, finding),
        head_sha=task.head_sha,
        url=review.thread_urls.get(finding.key, ""),
        update_time=time,
    )


def _reported_again(known: PublishedFinding, review: PublishedReview, finding: Finding) -> PublishedFinding:
    url = review.thread_urls.get(finding.key, known.url)
    return replace(
        known,
        finding=_gist(review, finding),
        head_sha=review.task.head_sha,
        url=url,
        omitted_sha="",
        omission=pb.OUTCOME_UNSPECIFIED,
        outlived_change=known.is_outdated,
    )


def _is_first_report(finding: Finding, review: PublishedReview, stored: Mapping[str, PublishedFinding]) -> bool:
    known = stored.get(review.task.finding_marker(finding.key))
    return known is None or known.create_time == review.publication.create_time


def _omitted(known: PublishedFinding, review: PublishedReview, first_reports: Sequence[Finding]) -> PublishedFinding:
    earlier = known.finding
    if known.omission == pb.OUTCOME_FIXED or review.is_ignored(earlier.path):
        return known
    has_new_key = any(each.path == earlier.path and says_the_same(each, earlier) for each in first_reports)
    if has_new_key or known.head_sha == review.task.head_sha:
        return replace(known, omitted_sha="", omission=pb.OUTCOME_NOT_REPEATED)
    return replace(known, omitted_sha=review.task.head_sha)


def _decided(known: PublishedFinding, thread: ReviewThread) -> PublishedFinding:
    outcome, people = thread.decision()
    known = replace(known, thread_id=thread.comment_id, url=thread.url, is_outdated=thread.is_outdated)
    known = replace(known, outlived_change=known.outlived_change and thread.is_outdated)
    # A login that was erased stays so for as long as the decision stands.
    if outcome == known.decision and known.decided_by_id in (0, *(person.account_id for person in people)):
        return known
    login, account_id = (people[0].login, people[0].account_id) if people else ("", 0)
    return replace(known, decision=outcome, decided_by_login=login, decided_by_id=account_id)


def _gist(review: PublishedReview, finding: Finding) -> Finding:
    code = code_changes.code_of(review.excerpts.get(finding.key, DiffExcerpt()))
    body = shorten(finding.body, _BODY_BYTES)
    return Finding(key=finding.key, path=finding.path, side=finding.side, body=body, quote=code)


async def _save(
    tx: Transaction,
    stored: Mapping[str, PublishedFinding],
    changed: Mapping[str, PublishedFinding],
    announce: Container[str] = (),
) -> None:
    """Stores changed facts, and tells the trajectory service of each new outcome and of those in `announce`."""
    news = {}
    for marker, before in stored.items():
        after = changed.get(marker, before)
        if (outcome := after.outcome_of_facts()) != before.outcome:
            # A revision follows the clock, so that it still rises after the database is restored from a backup.
            revision = max(before.revision + 1, (tx.now - _EPOCH) // timedelta(microseconds=1))
            after = replace(after, outcome=outcome, revision=revision, update_time=tx.now)
        await findings.save(tx, before, after)
        if after.outcome != before.outcome or marker in announce:
            news[marker] = after
    for report in await findings.reports_of(tx, next(iter(news.values())).subject, news) if news else ():
        about = {"run_id": report.run_id, "owner": report.owner, "finding_key": report.finding_key}
        finding = news[report.marker]
        tx.emit(FindingOutcomeChanged(**about, outcome=finding.outcome, revision=finding.revision))
