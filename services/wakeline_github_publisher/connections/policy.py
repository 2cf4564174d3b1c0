"""What a policy comes to for one repository, and whom and what it admits."""

import copy
from collections.abc import Iterable
from fnmatch import fnmatchcase

from wakeline.publisher.v1 import policy_pb2 as pb
from wakeline.publisher.v1.assessment_pb2 import SEVERITY_WARNING, Category
from wakeline.publisher.v1.connection_pb2 import Reviewer
from wakeline_chassis.errors import InvalidArgument
from wakeline_github_publisher.connections.ignored_paths import glob_fault
from wakeline_github_publisher.entities.pull_request import Person, Pull
from wakeline_github_publisher.entities.tool import Tool

AUTOMATIC = (pb.TRIGGER_OPENED, pb.TRIGGER_SYNCHRONIZE, pb.TRIGGER_REOPENED, pb.TRIGGER_READY_FOR_REVIEW)


def effective(reviewer: Reviewer, repository_id: int) -> pb.Policy:
    """With the repository's override applied, and every default filled in."""
    policy = copy.copy(reviewer.policy)
    for override in reviewer.overrides:
        if override.repository_id == repository_id:
            taken = copy.copy(override.policy)
            for name in pb.Policy.DESCRIPTOR.fields_by_name:
                (policy if name in override.fields else taken).ClearField(name)  # type: ignore[arg-type]
            policy.MergeFrom(taken)
    defaults = pb.Policy(
        invokers=pb.INVOKERS_LINKED_AUTHORS,
        events=[] if policy.events else [*AUTOMATIC, pb.TRIGGER_MENTION, pb.TRIGGER_COMMENT],
        categories=[] if policy.categories else Category.values()[1:],
        minimum_severity=SEVERITY_WARNING,
        publish_summary=True,
        publish_inline=True,
        passing_score=5,
    )
    defaults.MergeFrom(policy)
    return defaults


def check_reviewer(reviewer: Reviewer, field: str) -> None:
    _check_policy(reviewer.policy, f"{field}.policy")
    if len({override.repository_id for override in reviewer.overrides}) < len(reviewer.overrides):
        raise InvalidArgument({f"{field}.overrides": "may name each repository once"})
    for index, override in enumerate(reviewer.overrides):
        _check_policy(override.policy, f"{field}.overrides[{index}].policy")
        if unknown := set(override.fields) - set(pb.Policy.DESCRIPTOR.fields_by_name):
            raise InvalidArgument({f"{field}.overrides[{index}].fields": f"has {min(unknown)}, which no policy has"})


def event_refusal(policy: pb.Policy, trigger: pb.Trigger.ValueType, pull: Pull) -> str | None:
    """Why the policy does not admit this event, if it does not."""
    shown = pull.shown
    refusals = {
        "event_not_enabled": trigger not in (*policy.events, pb.TRIGGER_API),
        "draft": pull.is_draft and trigger in AUTOMATIC and not policy.drafts,
        "author_excluded": not _passes(policy.authors, [shown.author], fold=True),
        "base_branch_excluded": not pull.is_issue and not _passes(policy.base_branches, [shown.base_ref]),
        "label_excluded": not _passes(policy.labels, shown.labels, fold=True),
    }
    return next((reason for reason, applies in refusals.items() if applies), None)


def person_refusal(policy: pb.Policy, trigger: pb.Trigger.ValueType, person: Person, *, linked: bool) -> str | None:
    """What can be decided without asking GitHub about them."""
    is_unasked = trigger in (*AUTOMATIC, pb.TRIGGER_ISSUE_OPENED)
    listed = person.login.casefold() in map(str.casefold, policy.listed_authors)
    refusals = {
        "bot": person.is_bot and not policy.bots,
        "mentions_only": policy.invokers == pb.INVOKERS_MENTIONS_ONLY and is_unasked,
        "author_not_linked": policy.invokers == pb.INVOKERS_LINKED_AUTHORS and not linked,
        "author_not_listed": policy.invokers == pb.INVOKERS_LISTED_AUTHORS and not listed,
    }
    return next((reason for reason, applies in refusals.items() if applies), None)


def has_access(policy: pb.Policy, permission: str, *, linked: bool) -> bool:
    needs_write = policy.invokers == pb.INVOKERS_WRITE_ACCESS or (
        policy.invokers == pb.INVOKERS_MENTIONS_ONLY and not linked
    )
    return permission in (("admin", "write") if needs_write else ("admin", "write", "read"))


def _passes(rule: pb.Filter, values: Iterable[str], *, fold: bool = False) -> bool:
    def matches(patterns: Iterable[str]) -> bool:
        # Only `*` is special, so that a login such as `dependabot[bot]` matches itself.
        literal = [pattern.replace("[", "[[]").replace("?", "[?]") for pattern in patterns]
        case = str.casefold if fold else str
        return any(fnmatchcase(case(value), case(pattern)) for value in values for pattern in literal)

    return (not rule.include or matches(rule.include)) and not matches(rule.exclude)


def _check_policy(policy: pb.Policy, field: str) -> None:
    if unknown := set(policy.tools) - set(Tool):
        raise InvalidArgument({f"{field}.tools": f"has {min(unknown)}. The tools are {', '.join(Tool)}"})
    for index, glob in enumerate(policy.ignored_paths):
        if fault := glob_fault(glob):
            raise InvalidArgument({f"{field}.ignored_paths[{index}]": fault})
