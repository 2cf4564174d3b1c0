"""Builds the simulated GitHub's API and web page URLs from the sandbox's current address."""

import hmac
from dataclasses import dataclass, field

from wakeline_sandbox.github.records import Check, Comment, InlineComment, Issue, Pull, Repository, Review

API_PREFIX = "/api/v3"
GRAPHQL_PATH = "/api/graphql"
DOWNLOAD_PREFIX = "/_codeload"


@dataclass(frozen=True)
class Site:
    url: str
    secret: str = field(repr=False)

    @property
    def api(self) -> str:
        return self.url + API_PREFIX

    def repository_api(self, repository: Repository) -> str:
        return f"{self.api}/repos/{repository.full_name}"

    def pull_api(self, repository: Repository, pull: Pull) -> str:
        return f"{self.repository_api(repository)}/pulls/{pull.number}"

    def repository_page(self, repository: Repository) -> str:
        return f"{self.url}/{repository.full_name}"

    def issue_page(self, repository: Repository, issue: Issue) -> str:
        kind = "pull" if isinstance(issue, Pull) else "issues"
        return f"{self.repository_page(repository)}/{kind}/{issue.number}?key={self.page_key(issue)}"

    def comment_url(self, repository: Repository, issue: Issue, item: Comment | Review | InlineComment) -> str:
        return f"{self.issue_page(repository, issue)}#{fragment(item)}"

    def check_page(self, repository: Repository, check: Check) -> str:
        return f"{self.repository_page(repository)}/runs/{check.id}?key={self.page_key(check)}"

    def page_key(self, shown: Issue | Check) -> str:
        """Returns a page's unguessable URL key. Pages show private code, and any local user can reach the port."""
        return hmac.new(self.secret.encode(), f"page {shown.id}".encode(), "sha256").hexdigest()[:32]


def fragment(item: Comment | Review | InlineComment) -> str:
    prefixes = {Comment: "issuecomment-", Review: "pullrequestreview-", InlineComment: "discussion_r"}
    return f"{prefixes[type(item)]}{item.id}"
