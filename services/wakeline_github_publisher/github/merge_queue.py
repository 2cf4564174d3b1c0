"""Lists the pull requests of a merge group. Its webhook names only the last, and only GraphQL shows the queue."""

from typing import NamedTuple

from wakeline_github_publisher.entities.connection import MERGE_QUEUE_PERMISSIONS
from wakeline_github_publisher.github import graphql
from wakeline_github_publisher.github.errors import ListTooLong
from wakeline_github_publisher.github.repository_client import MAX_PAGES, Repository

_ENTRIES = """
query($owner: String!, $name: String!, $branch: String!, $after: String) {
  repository(owner: $owner, name: $name) {
    mergeQueue(branch: $branch) {
      entries(first: 100, after: $after) {
        nodes { position headCommit { oid } pullRequest { number headRefOid } }
        pageInfo { hasNextPage endCursor }
      }
    }
  }
}"""


class QueuedPull(NamedTuple):
    number: int
    head_sha: str


async def group_members(repository: Repository, branch: str, group_sha: str) -> list[QueuedPull]:
    """Returns the pull request that a group was made for and those ahead of it, or none if the group is gone."""
    owner, name = repository.full_name.split("/")
    entries, after = [], None
    for _ in range(MAX_PAGES):
        variables = {"owner": owner, "name": name, "branch": branch, "after": after}
        queue = (await graphql.request(repository, _ENTRIES, variables, MERGE_QUEUE_PERMISSIONS))["repository"]
        if queue["mergeQueue"] is None:
            return []
        page = queue["mergeQueue"]["entries"]
        entries += page["nodes"]
        if not page["pageInfo"]["hasNextPage"]:
            break
        after = page["pageInfo"]["endCursor"]
    else:
        raise ListTooLong
    members = []
    for entry in sorted(entries, key=lambda entry: entry["position"]):
        members.append(QueuedPull(entry["pullRequest"]["number"], entry["pullRequest"]["headRefOid"]))
        # An entry has no commit until the queue builds its group.
        if (entry["headCommit"] or {}).get("oid") == group_sha:
            return members
    return []
