"""Builds GitHub's JSON for users, the App, repositories, issues and pull requests, for API responses and webhooks."""

import base64
import zlib
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from wakeline_sandbox.github.git_objects import FileDiff
from wakeline_sandbox.github.records import (
    DEFAULT_EVENTS,
    DEFAULT_PERMISSIONS,
    Installation,
    Issue,
    Pull,
    Repository,
    User,
)
from wakeline_sandbox.github.store import Store
from wakeline_sandbox.github.urls import Site

Json = dict[str, Any]

_USER_LINKS = {
    "events": "events{/privacy}",
    "followers": "followers",
    "following": "following{/other_user}",
    "gists": "gists{/gist_id}",
    "organizations": "orgs",
    "received_events": "received_events",
    "repos": "repos",
    "starred": "starred{/owner}{/repo}",
    "subscriptions": "subscriptions",
}
_REPOSITORY_COLLECTIONS = (
    *("assignees", "branches", "collaborators", "comments", "commits", "contributors", "deployments"),
    *("downloads", "events", "forks", "hooks", "issues", "keys", "labels", "languages", "merges"),
    *("milestones", "notifications", "pulls", "releases", "stargazers", "subscribers", "subscription"),
    *("tags", "teams"),
)
_REPOSITORY_LINKS = {
    **{name: name for name in _REPOSITORY_COLLECTIONS},
    "archive": "{archive_format}{/ref}",
    "blobs": "git/blobs{/sha}",
    "compare": "compare/{base}...{head}",
    "contents": "contents/{+path}",
    "git_commits": "git/commits{/sha}",
    "git_refs": "git/refs{/sha}",
    "git_tags": "git/tags{/sha}",
    "issue_comment": "issues/comments{/number}",
    "issue_events": "issues/events{/number}",
    "statuses": "statuses/{sha}",
    "trees": "git/trees{/sha}",
}


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def identity(kind: str, number: int) -> Json:
    return {"id": number, "node_id": node_id(kind, number)}


def node_id(kind: str, key: object) -> str:
    return base64.b64encode(f"{kind}{key}".encode()).decode()


def links(**targets: str) -> Json:
    return {name: {"href": target} for name, target in targets.items()}


def user(site: Site, account: User) -> Json:
    login = account.login.replace("[", "%5B").replace("]", "%5D")
    url = f"{site.api}/users/{login}"
    return {
        "login": account.login,
        **identity(account.type, account.id),
        "type": account.type,
        "site_admin": False,
        "gravatar_id": "",
        "url": url,
        "html_url": f"{site.url}/{login}",
        "avatar_url": f"{site.url}/avatars/{account.id}",
        **{f"{name}_url": f"{url}/{path}" for name, path in _USER_LINKS.items()},
    }


def app(site: Site, store: Store) -> Json:
    return {
        **identity("Integration", store.app.id),
        "slug": store.app.slug,
        "name": store.app.slug,
        "description": "The sandbox's App.",
        "owner": user(site, store.first_installation.account),
        "external_url": site.url,
        "html_url": f"{site.url}/apps/{store.app.slug}",
        "created_at": timestamp(store.app.created_at),
        "updated_at": timestamp(store.app.created_at),
        "permissions": DEFAULT_PERMISSIONS,
        "events": DEFAULT_EVENTS,
    }


def installation(site: Site, store: Store, record: Installation) -> Json:
    account, suspended_at = user(site, record.account), record.suspended_at
    times = dict.fromkeys(("created_at", "updated_at"), timestamp(store.app.created_at))
    return {
        "id": record.id,
        "app_id": store.app.id,
        "app_slug": store.app.slug,
        # GitHub's OpenAPI description requires an enterprise's fields on this account as well as a user's.
        "account": {**account, **dict.fromkeys(("name", "slug"), record.account.login), **times},
        "target_id": record.account.id,
        "target_type": record.account.type,
        "repository_selection": "selected",
        "single_file_name": None,
        "permissions": record.permissions,
        "events": record.events,
        "access_tokens_url": f"{site.api}/app/installations/{record.id}/access_tokens",
        "repositories_url": f"{site.api}/installation/repositories",
        "html_url": f"{site.url}/organizations/{record.account.login}/settings/installations/{record.id}",
        **times,
        "suspended_at": None if suspended_at is None else timestamp(suspended_at),
        "suspended_by": None if suspended_at is None else account,
    }


def repository(site: Site, record: Repository) -> Json:
    url, page = site.repository_api(record), site.repository_page(record)
    return {
        **identity("Repository", record.id),
        "name": record.name,
        "full_name": record.full_name,
        "owner": user(site, record.owner),
        "private": True,
        "visibility": "private",
        "default_branch": record.default_branch,
        "url": url,
        "html_url": page,
        "svn_url": page,
        **dict.fromkeys(("clone_url", "git_url", "ssh_url"), f"{page}.git"),
        **{f"{name}_url": f"{url}/{path}" for name, path in _REPOSITORY_LINKS.items()},
        **dict.fromkeys(("created_at", "updated_at", "pushed_at"), timestamp(record.created_at)),
        **dict.fromkeys(("description", "homepage", "language", "license", "mirror_url")),
        **dict.fromkeys(("archived", "disabled", "fork", "has_discussions", "has_downloads", "has_pages"), False),
        **dict.fromkeys(("has_issues", "has_projects", "has_wiki"), True),
        **dict.fromkeys(("forks", "forks_count", "open_issues", "open_issues_count", "size"), 0),
        **dict.fromkeys(("stargazers_count", "watchers", "watchers_count"), 0),
    }


def pull_request(site: Site, store: Store, repo: Repository, pull: Pull, files: list[FileDiff]) -> Json:
    api, url, page = site.repository_api(repo), site.pull_api(repo, pull), site.issue_page(repo, pull)
    related = {
        "issue": f"{api}/issues/{pull.number}",
        "comments": f"{api}/issues/{pull.number}/comments",
        "commits": f"{url}/commits",
        "review_comments": f"{url}/comments",
        "review_comment": f"{api}/pulls/comments{{/number}}",
        "statuses": f"{api}/statuses/{pull.current.head_sha}",
        "html": page,
    }
    return {
        **identity("PullRequest", pull.id),
        **_issue_fields(site, store, repo, pull),
        "draft": pull.draft,
        "head": _branch(site, repo, pull.head_ref, pull.current.head_sha),
        "base": _branch(site, repo, pull.base_ref, pull.base_tip or pull.current.base_sha),
        "review_comments": sum(len(review.comments) for review in store.reviews.under(pull.id)),
        "commits": len(pull.revisions),
        "additions": sum(file.additions for file in files),
        "deletions": sum(file.deletions for file in files),
        "changed_files": len(files),
        "url": url,
        "diff_url": page.replace("?", ".diff?"),
        "patch_url": page.replace("?", ".patch?"),
        **{f"{name}_url": target for name, target in related.items()},
        "_links": links(self=url, **related),
        "mergeable_state": "unknown",
        **dict.fromkeys(("maintainer_can_modify", "merged"), False),
        **dict.fromkeys(("requested_reviewers", "requested_teams"), ()),
        **dict.fromkeys(("auto_merge", "merge_commit_sha", "mergeable", "merged_at", "merged_by", "rebaseable")),
    }


def issue(site: Site, store: Store, repo: Repository, record: Issue) -> Json:
    api, page = site.repository_api(repo), site.issue_page(repo, record)
    url = f"{api}/issues/{record.number}"
    fields = {
        **identity("Issue", record.id),
        **_issue_fields(site, store, repo, record),
        "url": url,
        "html_url": page,
        "repository_url": api,
        "comments_url": f"{url}/comments",
        "events_url": f"{url}/events",
        "labels_url": f"{url}/labels{{/name}}",
    }
    if not isinstance(record, Pull):
        return fields
    pull = {
        "url": site.pull_api(repo, record),
        "html_url": page,
        "diff_url": page.replace("?", ".diff?"),
        "patch_url": page.replace("?", ".patch?"),
    }
    return {**fields, "draft": record.draft, "pull_request": pull}


def label(site: Site, repo: Repository, name: str) -> Json:
    return {
        **identity("Label", zlib.crc32(name.encode())),
        "name": name,
        "url": f"{site.repository_api(repo)}/labels/{quote(name, safe='')}",
        "color": "ededed",
        "default": False,
        **dict.fromkeys(("archived_at", "archived_by", "description")),
    }


def _issue_fields(site: Site, store: Store, repo: Repository, record: Issue) -> Json:
    return {
        "number": record.number,
        "state": "open" if record.closed_at is None else "closed",
        "title": record.title,
        "body": record.body,
        "user": user(site, record.author),
        "author_association": "MEMBER",
        "labels": [label(site, repo, name) for name in record.labels],
        "comments": len(store.comments.under(record.id)),
        "created_at": timestamp(record.created_at),
        "updated_at": timestamp(record.updated_at),
        "closed_at": None if record.closed_at is None else timestamp(record.closed_at),
        "locked": False,
        "assignees": (),
        **dict.fromkeys(("active_lock_reason", "assignee", "milestone")),
    }


def _branch(site: Site, repo: Repository, ref: str, sha: str) -> Json:
    return {
        "label": f"{repo.owner.login}:{ref}",
        "ref": ref,
        "sha": sha,
        "user": user(site, repo.owner),
        "repo": repository(site, repo),
    }
