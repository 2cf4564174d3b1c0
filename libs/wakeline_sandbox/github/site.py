"""The addresses of things, on the port that the sandbox has now."""

from dataclasses import dataclass

from wakeline_sandbox.github.records import Check, Comment, InlineComment, Issue, Pull, Repository, Review

API_PREFIX = "/api/v3"
GRAPHQL_PATH = "/api/graphql"
DOWNLOAD_PREFIX = "/_codeload"


@dataclass(frozen=True)
class Site:
    url: str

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
        return f"{self.repository_page(repository)}/{'pull' if isinstance(issue, Pull) else 'issues'}/{issue.number}"

    def place_on_page(self, repository: Repository, issue: Issue, item: Comment | Review | InlineComment) -> str:
        return f"{self.issue_page(repository, issue)}#{fragment(item)}"

    def check_page(self, repository: Repository, check: Check) -> str:
        return f"{self.repository_page(repository)}/runs/{check.id}"


def fragment(item: Comment | Review | InlineComment) -> str:
    prefixes = {Comment: "issuecomment-", Review: "pullrequestreview-", InlineComment: "discussion_r"}
    return f"{prefixes[type(item)]}{item.id}"
