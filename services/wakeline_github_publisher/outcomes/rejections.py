"""Decides which findings of a review repeat one that a maintainer has rejected on the same pull request."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from wakeline._finding_matches import NEARBY_LINES, lines_apart, shared_words
from wakeline._scores import LEAST_SCORES, without_findings
from wakeline.publisher.v1.assessment_pb2 import SEVERITY_ERROR, SIDE_BASE, Assessment, Finding, Severity
from wakeline_github_publisher.entities.review_thread import Discussion, ReviewThread
from wakeline_github_publisher.entities.task import Task

# A wrong match hides a fault, so findings must share more of their words here than when two reviews are compared.
_MOST_WORDS = 0.5


@dataclass(frozen=True, slots=True)
class Rejections:
    """One reviewer's rejected findings on a pull request. The discussion must hold only what maintainers did."""

    task: Task
    discussion: Discussion
    # A CI job's `fail-on` can make a finding of any severity block the merge.
    is_job: bool

    def to_tell(self) -> list[Finding]:
        """Returns the findings that the agent should not raise again."""
        rejected = ((thread, thread.finding()) for thread in self._rejected())
        return [each for thread, each in rejected if self._binds(thread) or not self._may_block(each.severity)]

    def repeated_in(self, assessment: Assessment) -> dict[str, ReviewThread]:
        """Returns, by key, the thread of the rejected finding that each of an assessment's findings repeats."""
        rejected = self._rejected()
        binding = self._matches(assessment.findings, list(filter(self._binds, rejected)))
        minor = [finding for finding in assessment.findings if not self._may_block(finding.severity)]
        with_authors = self._matches(minor, rejected) | binding
        before, after = (without_findings(assessment, keys).score for keys in (binding, with_authors))
        # An author's own word never turns a failing check into a passing one. A score of 0 fails even an advisory one.
        passing = 1 if self.task.policy.advisory else max(self.task.policy.passing_score, 1)
        return binding if before < passing <= after else with_authors

    def _rejected(self) -> list[ReviewThread]:
        own = (each for marker, each in self.discussion.latest().items() if marker.startswith(self.task.finding_prefix))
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

    def _matches(self, findings: Iterable[Finding], threads: Sequence[ReviewThread]) -> dict[str, ReviewThread]:
        rejected = [(thread.marker, thread, thread.finding()) for thread in threads]
        published, matches = self.discussion.latest(), {}
        for finding in findings:
            own_marker = self.task.finding_marker(finding.key)
            for marker, thread, earlier in rejected:
                if marker == own_marker:
                    # A key alone proves little, since an agent may number its findings.
                    is_repeat = finding.path == earlier.path or says_the_same(finding, earlier)
                else:
                    # A finding that has a thread of its own is judged there.
                    is_repeat = own_marker not in published and _repeats(finding, earlier, thread.is_outdated)
                if is_repeat:
                    matches[finding.key] = thread
                    break
        return matches


def says_the_same(one: Finding, other: Finding) -> bool:
    return shared_words(one, other) >= _MOST_WORDS


def _repeats(finding: Finding, earlier: Finding, is_outdated: bool) -> bool:
    """Returns whether a finding is the earlier one under another key. An outdated one's lines are unknown."""
    if finding.path != earlier.path or (finding.side == SIDE_BASE) != (earlier.side == SIDE_BASE):
        return False
    apart, code = lines_apart(finding, earlier), earlier.quote.strip()
    is_same_code = bool(code) and code in map(str.strip, finding.quote.split("\n")) if is_outdated else apart == 0
    if is_same_code and finding.category == earlier.category and finding.severity <= earlier.severity:
        return True
    return (is_outdated or apart <= NEARBY_LINES) and says_the_same(finding, earlier)
