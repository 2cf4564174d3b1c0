"""What is read of a pull request."""

from typing import Any
from urllib.parse import quote

from wakeline.publisher.v1.pull_request_pb2 import ChangedFile, PullRequest
from wakeline_chassis.text import encodable
from wakeline_github_publisher.domain.errors import FileNotFound
from wakeline_github_publisher.domain.files import MAX_FILE_BYTES, MAX_PATCH_BYTES
from wakeline_github_publisher.domain.pull_request import Pull
from wakeline_github_publisher.github.errors import GitHubRefused
from wakeline_github_publisher.github.repository import Repository


async def pull(repository: Repository, number: int) -> Pull:
    found = (await repository.request("GET", f"/pulls/{number}")).json()
    return Pull(
        shown=PullRequest(
            repository=found["base"]["repo"]["full_name"],
            number=number,
            title=encodable(found["title"]),
            body=encodable(found["body"] or ""),
            author=found["user"]["login"],
            base_ref=encodable(found["base"]["ref"]),
            head_ref=encodable(found["head"]["ref"]),
            changed_files=found["changed_files"],
        ),
        head_sha=found["head"]["sha"],
        base_sha=found["base"]["sha"],
        author_id=found["user"]["id"],
        author_is_bot=found["user"]["type"] == "Bot",
        is_open=found["state"] == "open",
        is_draft=bool(found.get("draft")),
    )


async def changed_files(repository: Repository, number: int) -> list[ChangedFile]:
    return [_changed_file(entry) async for entry in repository.items(f"/pulls/{number}/files")]


async def merge_base(repository: Repository, of: Pull) -> str:
    """The diff begins here. `base.sha` is the base branch's tip, whose lines may have moved on."""
    compared = await repository.request("GET", f"/compare/{of.base_sha}...{of.head_sha}", query={"per_page": 1})
    return str(compared.json()["merge_base_commit"]["sha"])


async def file(repository: Repository, path: str, commit: str) -> bytes:
    try:
        answer = await repository.request(
            "GET",
            f"/contents/{quote(path)}",
            query={"ref": commit},
            accept="application/vnd.github.raw+json",
            max_bytes=MAX_FILE_BYTES,
        )
    except GitHubRefused as refusal:
        if refusal.status_code == 404:
            raise FileNotFound from None
        raise
    # What has no raw form is described in JSON instead, with download URLs that an agent must not get.
    if answer.headers.get("content-type", "").startswith("application/json"):
        raise FileNotFound("That path is a directory, a link or a submodule, not a file.")
    return answer.body


def _changed_file(entry: Any) -> ChangedFile:
    patch = encodable(entry.get("patch") or "")
    usable = 0 < len(patch.encode()) <= MAX_PATCH_BYTES
    return ChangedFile(
        path=encodable(entry["filename"]),
        previous_path=encodable(entry.get("previous_filename") or ""),
        status=entry["status"],
        additions=entry["additions"],
        deletions=entry["deletions"],
        patch=patch if usable else "",
        patch_missing=not usable,
    )
