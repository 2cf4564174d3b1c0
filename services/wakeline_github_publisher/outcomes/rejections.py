"""Decides which findings of a review repeat one that a maintainer has rejected on the same pull request.

A missed repeat costs a maintainer one more thumb, and a wrong match hides a fault. So a rejection covers a finding that
blocks the merge only on the code that was rejected: the author controls all other code, and can make it look alike.
"""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass

from wakeline._finding_matches import NEARBY_LINES, lines_apart, shared_words
from wakeline._scores import LEAST_SCORES, without_findings
from wakeline.publisher.v1.assessment_pb2 import SEVERITY_ERROR, SIDE_BASE, Assessment, Finding, Severity
from wakeline_github_publisher.entities.review_thread import Discussion, ReviewThread
from wakeline_github_publisher.entities.task import Task

# The share of the shorter finding's words that the other must have.
_MOST_WORDS = 1 / 2
_SOME_WORDS = 1 / 3


@dataclass(frozen=True, slots=True)
class Rejections:
    """One reviewer's rejected findings on a pull request. The discussion must hold only what maintainers did."""

    task: Task
    discussion: Discussion
    # A CI job's `fail-on` can make a finding of any severity block the merge.
    is_job: bool

    def to_tell(self) -> list[Finding]:
        """Returns the findings that the agent should not raise again."""
        rejected = ((thread, thread.finding()) for thread in self._rejected() if thread.can_silence)
        return [each for thread, each in rejected if self._binds(thread) or not self._may_block(each.severity)]

    def repeated_in(self, assessment: Assessment, thread_ids: Mapping[str, int]) -> dict[str, ReviewThread]:
        """Returns, by key, the thread of the rejected finding that each of an assessment's findings repeats.

        `thread_ids` has, by key, the threads that this very assessment's findings were already published in.
        """
        rejected = [thread for thread in self._rejected() if thread.can_silence]
        binding = self._matches(assessment.findings, list(filter(self._binds, rejected)), thread_ids)
        minor = [finding for finding in assessment.findings if not self._may_block(finding.severity)]
        with_authors = self._matches(minor, rejected, thread_ids) | binding
        before, after = (without_findings(assessment, keys).score for keys in (binding, with_authors))
        # An author's own word never turns a failing check into a passing one. A score of 0 fails even an advisory one.
        passing = 1 if self.task.policy.advisory else max(self.task.policy.passing_score, 1)
        return binding if before < passing <= after else with_authors

    def repeated_in_earlier(self, assessment: Assessment) -> dict[str, ReviewThread]:
        """Does the same for the published assessment of an earlier commit, whose line numbers are out of date."""
        own = self._own_threads(assessment.findings)
        return self.repeated_in(assessment, {key: thread.comment_id for key, thread in own.items()})

    def with_reused_keys(self, assessment: Assessment, repeats: Container[str]) -> list[ReviewThread]:
        """Returns the rejected threads whose key the assessment gives to a finding that they do not cover."""
        others = [finding for finding in assessment.findings if finding.key not in repeats]
        own, rejected = self._own_threads(others), {thread.comment_id for thread in self._rejected()}
        return [
            thread
            for finding in others
            if (thread := own.get(finding.key)) and thread.comment_id in rejected
            if not (thread.can_silence and self._repeats(finding, thread, thread.finding()))
        ]

    def _own_threads(self, findings: Iterable[Finding]) -> dict[str, ReviewThread]:
        latest = self.discussion.latest()
        return {each.key: thread for each in findings if (thread := latest.get(self.task.finding_marker(each.key)))}

    def _rejected(self) -> list[ReviewThread]:
        """Returns the rejected threads, oldest first."""
        own = (thread for thread in self.discussion.threads if thread.marker.startswith(self.task.finding_prefix))
        # An author's thumbs up must not outvote a maintainer either.
        return [thread for thread in own if thread.is_rejected() or self._binds(thread)]

    def _binds(self, thread: ReviewThread) -> bool:
        """Returns whether the rejection holds even for a finding that blocks the merge."""
        author = 0 if self.task.policy.allow_author_rejection else self.discussion.author_id
        return thread.is_rejected(without_account=author)

    def _may_block(self, severity: Severity.ValueType) -> bool:
        policy = self.task.policy
        fails_check = not policy.advisory and LEAST_SCORES.get(severity, 0) < policy.passing_score
        return self.is_job or severity == SEVERITY_ERROR or fails_check

    def _matches(
        self, findings: Sequence[Finding], threads: Sequence[ReviewThread], thread_ids: Mapping[str, int]
    ) -> dict[str, ReviewThread]:
        rejected = {thread.comment_id: (thread, thread.finding()) for thread in reversed(threads)}
        own_threads, matches = self._own_threads(findings), {}
        for finding in findings:
            own, published_in = own_threads.get(finding.key), thread_ids.get(finding.key)
            if published_in in rejected and _describes(rejected[published_in][1], finding):
                matches[finding.key] = rejected[published_in][0]
            # A finding whose own thread stands is judged there.
            elif not published_in and (own is None or own.comment_id in rejected):
                repeated = (thread for thread, earlier in rejected.values() if self._repeats(finding, thread, earlier))
                if thread := next(repeated, None):
                    matches[finding.key] = thread
        return matches

    def _repeats(self, finding: Finding, thread: ReviewThread, earlier: Finding) -> bool:
        """Returns whether a finding is a thread's own. A key proves little, since an agent may number its findings."""
        if (finding.side == SIDE_BASE) != thread.is_on_base:
            return False
        has_its_key = thread.marker == self.task.finding_marker(finding.key)
        # Renaming a file makes its threads outdated.
        is_in_its_file = finding.path == thread.path or (has_its_key and thread.is_outdated)
        if is_in_its_file and finding.severity <= earlier.severity and _is_on_code_of(thread, finding):
            least = _SOME_WORDS if finding.category == earlier.category else _MOST_WORDS
            return shared_words(finding, earlier) >= least
        is_near = has_its_key or thread.is_outdated or lines_apart(finding, earlier) <= NEARBY_LINES
        return is_in_its_file and is_near and not self._may_block(finding.severity) and says_the_same(finding, earlier)


def says_the_same(one: Finding, other: Finding) -> bool:
    return shared_words(one, other) >= _MOST_WORDS


def _describes(comment: Finding, finding: Finding) -> bool:
    """Returns whether a comment is about a finding that a review put in its thread, going by the key alone."""
    return comment.path == finding.path and shared_words(comment, finding) >= _SOME_WORDS


def _is_on_code_of(thread: ReviewThread, finding: Finding) -> bool:
    """Returns whether a finding is about nothing but lines that a thread was started on."""
    quoted, original = ({line.strip() for line in text.split("\n")} - {""} for text in (finding.quote, thread.code))
    if thread.is_outdated:
        return bool(quoted) and quoted <= original
    first = thread.start_line or thread.line
    is_within = first <= (finding.start_line or finding.line) <= finding.line <= thread.line
    # A line may have been inserted into a range.
    return is_within and (first == thread.line or quoted <= original)
