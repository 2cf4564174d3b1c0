"""Gathers the parts of a review's context that come from the pull request's commits, issues and repository."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress

from wakeline.publisher.v1 import review_context_pb2 as pb
from wakeline_chassis.shortening import shorten
from wakeline_github_publisher.entities.git_tree import LINK
from wakeline_github_publisher.entities.task import Tool
from wakeline_github_publisher.github import pull_requests
from wakeline_github_publisher.github.errors import GitHubRefused
from wakeline_github_publisher.review_context import intent, languages, rule_files
from wakeline_github_publisher.review_context.review_files import ReviewFiles
from wakeline_github_publisher.snapshots.head import Head
from wakeline_github_publisher.tools.authorizer import AuthorizedCall
from wakeline_github_publisher.tools.change_analysis import Change, Versions
from wakeline_github_publisher.tools.commit_reader import CommitReader


async def gather(
    reader: CommitReader, call: AuthorizedCall, change: Change, is_hidden: Callable[[str], bool]
) -> tuple[pb.ReviewOverview, Sequence[pb.ReviewFile]]:
    comparison, authorization = await reader.comparison(call), call.authorization
    overview = pb.ReviewOverview(
        commit_messages=intent.commit_messages(comparison.messages), truncated=change.truncated
    )
    if authorization.tool_refusal(Tool.READ_FILE) or authorization.needs_approval(Tool.READ_FILE):
        overview.gaps.append(
            "The policy restricts reading files, so the repository's rules and other code are left out."
        )
        return overview, (await asyncio.to_thread(ReviewFiles, change.files, lambda _: None)).files

    head = await reader.head(call, reader.snapshot_if_ready(call))
    built = await asyncio.to_thread(ReviewFiles, change.files, head.read)
    if head.snapshot is None:
        reason = change.no_snapshot or "the repository was still being downloaded"
        overview.gaps.append(f"Uses outside the diff are not listed, because {reason}.")
    elif not await asyncio.to_thread(built.add_usages, head.snapshot, is_hidden):
        overview.gaps.append(
            "The change or the repository is so large that only some uses outside the diff are listed."
        )
    elif omitted := await asyncio.to_thread(_count_unarchived_code, head, is_hidden):
        overview.gaps.append(f"Uses were not looked for in {omitted:,} source files that are marked `export-ignore`.")

    texts = await _rule_texts(Versions(reader, call, head, comparison.merge_base), change)
    overview.rules.extend(await asyncio.to_thread(_fit_rules, texts, change, built.patch_bytes))
    if len(change.rules) > rule_files.MAX_FILES:
        overview.gaps.append(f"Only the {rule_files.MAX_FILES} outermost of the repository's rule files are given.")
    return overview, built.files


async def linked_issues(reader: CommitReader, call: AuthorizedCall) -> list[pb.LinkedIssue]:
    numbers = intent.closed_issues(call.pull.metadata, (await reader.comparison(call)).messages)
    return [issue for number in numbers for issue in await _issue(call, number)]


def _count_unarchived_code(head: Head, is_hidden: Callable[[str], bool]) -> int:
    return sum(1 for path in head.unarchived(head.tree.entries) if languages.family(path) and not is_hidden(path))


async def _issue(call: AuthorizedCall, number: int) -> list[pb.LinkedIssue]:
    """Returns the issue, or nothing if it is deleted or the token may not read it."""
    with suppress(GitHubRefused):
        issue = (await pull_requests.pull(call.repository, number, is_issue=True)).metadata
        body = shorten(intent.without_comments(issue.body), intent.MAX_ISSUE_BYTES)
        return [pb.LinkedIssue(number=number, title=issue.title, body=body)]
    return []


async def _rule_texts(versions: Versions, change: Change) -> dict[str, str]:
    texts, ignored = {}, versions.call.authorization.ignored
    for path, entry in list(change.rules.items())[: rule_files.MAX_FILES]:
        # GitHub follows a link, which could lead to an ignored file.
        may_follow = entry.mode == LINK and not ignored.globs
        is_readable = entry.is_plain_file or (may_follow and not rule_files.links_to_another(path, change.rules))
        # Only the base's own path counts, or a pull request could drop a rule by moving it to an ignored folder.
        if is_readable and not ignored.path(path):
            texts[path] = await versions.text(change.rules_commit, path, entry)
    return texts


def _fit_rules(texts: dict[str, str], change: Change, patch_bytes: int) -> list[pb.RuleFile]:
    terms = (
        rule_files.terms(text for shown in change.files for text in (shown.file.path, shown.patch)) if texts else set()
    )
    return rule_files.within_budget(texts, rule_files.budget_for(patch_bytes), terms)
