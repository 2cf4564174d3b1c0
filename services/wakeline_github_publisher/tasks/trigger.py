"""Something that may call for a task, and what the agent is then asked."""

import re
from dataclasses import dataclass

from wakeline.publisher.v1.policy_pb2 import Policy, Trigger
from wakeline_github_publisher.entities.pull_request import UNTRUSTED, Person, Pull, without_download_urls
from wakeline_github_publisher.safe_markdown import fenced

_MAX_QUOTED_CHARS = 3000
# A mention inside a quotation or code is someone else's, or an example.
_NOT_SAID = re.compile(r"^ {0,3}>.*$|^ {0,3}(```|~~~)[\s\S]*?(?:^ {0,3}\1|\Z)|`[^`\n]*`", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Occasion:
    repository_id: int
    repository: str
    number: int
    # Unspecified for the closing of a pull request, which only ends tasks.
    trigger: Trigger.ValueType
    on_issue: bool = False
    # GitHub's id for the comment or the delivery that asked, or the caller's. Empty for an automatic review.
    request_id: str = ""
    # Who asked. For an automatic review, the author stands in.
    asker: Person | None = None
    text: str = ""
    wants_review: bool = True
    comment_id: int = 0
    thread_id: int = 0
    is_mention: bool = False
    # For "Re-run": the check whose reviewer is meant.
    check_name: str = ""

    def prompt(self, pull: Pull, policy: Policy) -> str:
        place = f"{pull.shown.repository}#{self.number}"
        if self.wants_review:
            parts = [f"Review pull request {place} at commit {pull.head_sha}."]
        elif pull.is_issue:
            # An issue's task has no tool to read with.
            issue = _quoted(f"{pull.shown.title}\n\n{pull.shown.body}")
            parts = [f"Answer on issue {place}, with the comment tool.", f"The issue. {UNTRUSTED}\n{issue}"]
        else:
            parts = [f"Answer a comment on pull request {place} at commit {pull.head_sha}, with the comment tool."]
        if self.text and self.asker:
            parts.append(f"What {self.asker.login} wrote. {UNTRUSTED}\n{_quoted(self.text)}")
        if self.thread_id:
            parts.append(f"It is in review thread {self.thread_id}, which read_pull_request lists under comments.")
        if policy.instructions:
            parts.append(f"The team's instructions:\n{policy.instructions}")
        return "\n\n".join(parts)


def after_mention(text: str, app_login: str) -> str | None:
    """What follows the App's name, or None if the text does not address it."""
    name = re.escape(app_login.removesuffix("[bot]"))
    said = _NOT_SAID.sub(" ", text)
    mention = re.search(rf"(?<![\w/-])@{name}(?:\[bot\])?(?![\w/-])", said, re.IGNORECASE)
    return said[mention.end() :] if mention else None


def asks_for_review(rest: str) -> bool:
    return re.match(r"\W*(?:$|(?:please\W+)?(?:re-?)?review\b)", rest, re.IGNORECASE) is not None


def _quoted(text: str) -> str:
    return fenced(without_download_urls(text)[:_MAX_QUOTED_CHARS])
