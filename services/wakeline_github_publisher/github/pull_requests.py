"""Reads a pull request from GitHub: its metadata, diff, comments and files, and people's permissions."""

from datetime import datetime
from typing import Any
from urllib.parse import quote

from wakeline._ids_and_utf8 import cut, encodable
from wakeline.publisher.v1.pull_request_pb2 import ChangedFile, PullRequest, Remark
from wakeline_github_publisher.entities.pull_request import Comparison, Person, Pull, without_download_urls
from wakeline_github_publisher.errors import FileNotFound, FileTooLarge
from wakeline_github_publisher.github.errors import GitHubRefused, ListTooLong, ignore_not_found
from wakeline_github_publisher.github.repository_client import Repository

MAX_FILE_BYTES = 8 * 2**20
# A patch is never split, and one page must stay within gRPC's default limit.
MAX_PATCH_BYTES = 2**20


_MAX_REMARK_BYTES = 16 * 1024
_RAW = "application/vnd.github.raw+json"


async def pull(repository: Repository, number: int, *, is_issue: bool = False) -> Pull:
    found = (await repository.request("GET", f"/{'issues' if is_issue else 'pulls'}/{number}")).json()
    base, head = found.get("base", {}), found.get("head", {})
    answer = Pull(
        metadata=PullRequest(
            repository=base["repo"]["full_name"] if base else repository.full_name,
            number=number,
            title=_untrusted(found["title"]),
            body=_untrusted(found.get("body")),
            author=_person(found["user"]).login,
            base_ref=encodable(base.get("ref", "")),
            head_ref=encodable(head.get("ref", "")),
            changed_files=found.get("changed_files", 0),
            labels=[encodable(label if isinstance(label, str) else label["name"]) for label in found["labels"]],
        ),
        head_sha=head.get("sha", ""),
        base_sha=base.get("sha", ""),
        author=_person(found["user"]),
        is_open=found["state"] == "open",
        is_draft=bool(found.get("draft")),
        update_time=datetime.fromisoformat(found["updated_at"]),
        diff_size=" ".join(str(found.get(count, 0)) for count in ("changed_files", "additions", "deletions")),
        repository_url=base["repo"]["html_url"] if base else "",
        has_comments=found.get("comments") != 0,
    )
    repository.recent.put((number, is_issue), answer)
    return answer


def recent_pull(repository: Repository, number: int, *, is_issue: bool) -> Pull | None:
    """Returns what `pull` last returned on this replica, if that was a moment ago."""
    answer: Pull | None = repository.recent.get((number, is_issue))
    return answer


async def permission(repository: Repository, person: Person) -> str:
    """Returns a person's permission on the repository: `admin`, `write`, `read` or `none`."""
    answer = await _ask_permission(repository, person)
    repository.recent.put(person, answer)
    return answer


def recent_permission(repository: Repository, person: Person) -> str | None:
    """Returns what `permission` last returned on this replica, if that was a moment ago."""
    answer: str | None = repository.recent.get(person)
    return answer


async def _ask_permission(repository: Repository, person: Person) -> str:
    if person.is_bot:
        # A bot is not a collaborator. It can act on the repository only because an administrator installed it.
        return "write"
    with ignore_not_found():
        found = (await repository.request("GET", f"/collaborators/{quote(person.login, safe='')}/permission")).json()
        # The account id is compared because a login can pass to another account.
        return str(found["permission"]) if _person(found["user"]).account_id == person.account_id else "none"
    return "none"


async def changed_files(repository: Repository, number: int) -> list[ChangedFile]:
    return [changed_file(entry) async for entry in repository.items(f"/pulls/{number}/files")]


async def remarks(repository: Repository, *paths: str, before: datetime | None = None) -> tuple[list[Remark], bool]:
    """Returns the comments or reviews at these API paths, oldest first, and whether the list was truncated.

    With `before`, those that were written or edited since then are left out.
    """
    found, truncated = [], False
    for path in paths:
        try:
            async for item in repository.items(path):
                if item.get("state") != "PENDING" and (before is None or _is_older(item, before)):
                    # A comment's present line shows whether later pushes have changed its code.
                    remark = _remark(item | {"line": item.get("original_line")} if before else item)
                    found.append((item.get("created_at") or item.get("submitted_at") or "", remark))
        except ListTooLong:
            truncated = True
    return [remark for _, remark in sorted(found, key=lambda dated: dated[0])], truncated


async def comparison(repository: Repository, of: Pull) -> Comparison:
    """Compares the head with its merge base, which the diff starts from. `base.sha` is the base branch's tip."""
    path = f"/compare/{of.base_sha}...{of.head_sha}"
    try:
        # Without paging parameters, the last commit that GitHub lists is always the head.
        compared = (await repository.request("GET", path)).json()
    except (GitHubRefused, FileTooLarge):
        # The diff may be too large for GitHub or for us. Only the first page has it.
        base = (await repository.request("GET", path, query={"per_page": 1, "page": 2})).json()["merge_base_commit"]
        return Comparison(base["sha"], base["commit"]["tree"]["sha"], head_tree_id="", messages=[], files=[])
    base, commits = compared["merge_base_commit"], compared["commits"]
    return Comparison(
        merge_base=base["sha"],
        base_tree_id=base["commit"]["tree"]["sha"],
        head_tree_id=(commits[-1] if commits else base)["commit"]["tree"]["sha"],
        messages=[_untrusted(each["commit"]["message"]) for each in commits],
        files=[changed_file(entry) for entry in compared.get("files", [])],
    )


async def file(repository: Repository, path: str, commit: str) -> bytes:
    response = None
    with ignore_not_found():
        response = await repository.request(
            "GET", f"/contents/{quote(path)}", query={"ref": commit}, accept=_RAW, max_bytes=MAX_FILE_BYTES
        )
    if response is None:
        raise FileNotFound
    # GitHub describes anything but a file in JSON instead, with download URLs that an agent must not get.
    if response.headers.get("content-type", "").startswith("application/json"):
        raise FileNotFound("That path is a directory, a link or a submodule, not a file.")
    return response.body


def changed_file(entry: Any) -> ChangedFile:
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


def _is_older(remark: Any, time: datetime) -> bool:
    # GitHub gives whole seconds, so a remark of the same second may be the later one.
    return datetime.fromisoformat(remark.get("updated_at") or remark["submitted_at"]) < time.replace(microsecond=0)


def _remark(item: Any) -> Remark:
    return Remark(
        github_id=item["id"],
        author=_person(item["user"]).login,
        body=cut(_untrusted(item.get("body")), _MAX_REMARK_BYTES),
        path=encodable(item.get("path", "")),
        line=item.get("line") or 0,
        thread_id=(item.get("in_reply_to_id") or item["id"]) if "path" in item else 0,
        state=item.get("state", ""),
    )


def _untrusted(text: str | None) -> str:
    return without_download_urls(encodable(text or ""))


def _person(user: Any) -> Person:
    """Converts GitHub's JSON for an account, which is null if the account was deleted."""
    return Person(user["login"], user["id"], user["type"] == "Bot") if user else Person("ghost", -1, is_bot=False)
