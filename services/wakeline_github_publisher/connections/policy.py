"""Computes a reviewer's policy for a repository, and decides which events and people that policy admits."""

import copy
from collections.abc import Iterable
from fnmatch import fnmatchcase

from wakeline.publisher.v1 import policy_pb2 as pb
from wakeline.publisher.v1.assessment_pb2 import SEVERITY_WARNING, Category
from wakeline.publisher.v1.connection_pb2 import Reviewer
from wakeline_github_publisher.entities.pull_request import Person, Pull

_DEFAULT_REVIEWS = (pb.TRIGGER_OPENED, pb.TRIGGER_SYNCHRONIZE, pb.TRIGGER_REOPENED, pb.TRIGGER_READY_FOR_REVIEW)
# A policy need not list these triggers. Each is enabled by any of the others named here.
_IMPLIED_BY = {pb.TRIGGER_RETARGETED: (pb.TRIGGER_SYNCHRONIZE,), pb.TRIGGER_LABELED: _DEFAULT_REVIEWS}
AUTOMATIC_TRIGGERS = (*_DEFAULT_REVIEWS, *_IMPLIED_BY)


def effective(reviewer: Reviewer, repository_id: int) -> pb.Policy:
    """Returns the reviewer's policy with the repository's override applied and every default filled in."""
    policy = copy.copy(reviewer.policy)
    for override in reviewer.overrides:
        if override.repository_id == repository_id:
            taken = copy.copy(override.policy)
            for name in pb.Policy.DESCRIPTOR.fields_by_name:
                (policy if name in override.fields else taken).ClearField(name)  # type: ignore[arg-type]
            policy.MergeFrom(taken)
    defaults = pb.Policy(
        invokers=pb.INVOKERS_LINKED_AUTHORS,
        events=[] if policy.events else [*_DEFAULT_REVIEWS, pb.TRIGGER_MENTION, pb.TRIGGER_COMMENT],
        categories=[] if policy.categories else Category.values()[1:],
        minimum_severity=SEVERITY_WARNING,
        publish_summary=True,
        publish_inline=True,
        passing_score=5,
    )
    defaults.MergeFrom(policy)
    return defaults


def event_refusal(policy: pb.Policy, trigger: pb.Trigger.ValueType, pull: Pull) -> str | None:
    """Returns the reason code if the policy does not admit this event on this pull request, otherwise None."""
    metadata = pull.metadata
    refusals = {
        "event_not_enabled": {trigger, *_IMPLIED_BY.get(trigger, ())}.isdisjoint((*policy.events, pb.TRIGGER_API)),
        "draft": pull.is_draft and trigger in AUTOMATIC_TRIGGERS and not policy.drafts,
        "author_excluded": not _matches_filter(policy.authors, [metadata.author], ignore_case=True),
        "base_branch_excluded": not pull.is_issue and not _matches_filter(policy.base_branches, [metadata.base_ref]),
        "label_excluded": not _matches_filter(policy.labels, metadata.labels, ignore_case=True),
    }
    return next((reason for reason, applies in refusals.items() if applies), None)


def is_let_in_by_label(policy: pb.Policy, label: str, *, added: bool) -> bool:
    """Returns whether adding or removing this label can make the policy admit a pull request that it left out."""
    return _matches_any(policy.labels.include if added else policy.labels.exclude, [label], ignore_case=True)


def person_refusal(policy: pb.Policy, trigger: pb.Trigger.ValueType, person: Person, *, linked: bool) -> str | None:
    """Returns the reason code if the policy does not let this person invoke the reviewer, otherwise None."""
    is_automatic = trigger in (*AUTOMATIC_TRIGGERS, pb.TRIGGER_ISSUE_OPENED)
    listed = person.login.casefold() in map(str.casefold, policy.listed_authors)
    refusals = {
        "bot": person.is_bot and not policy.bots,
        "mentions_only": policy.invokers == pb.INVOKERS_MENTIONS_ONLY and is_automatic,
        "author_not_linked": policy.invokers == pb.INVOKERS_LINKED_AUTHORS and not linked,
        "author_not_listed": policy.invokers == pb.INVOKERS_LISTED_AUTHORS and not listed,
    }
    return next((reason for reason, applies in refusals.items() if applies), None)


def has_access(policy: pb.Policy, permission: str, *, linked: bool) -> bool:
    needs_write = policy.invokers == pb.INVOKERS_WRITE_ACCESS or (
        policy.invokers == pb.INVOKERS_MENTIONS_ONLY and not linked
    )
    return permission in (("admin", "write") if needs_write else ("admin", "write", "read"))


def _matches_filter(rule: pb.Filter, values: Iterable[str], *, ignore_case: bool = False) -> bool:
    is_included = not rule.include or _matches_any(rule.include, values, ignore_case=ignore_case)
    return is_included and not _matches_any(rule.exclude, values, ignore_case=ignore_case)


def _matches_any(patterns: Iterable[str], values: Iterable[str], *, ignore_case: bool) -> bool:
    # Only `*` is special, so that a login such as `dependabot[bot]` matches itself.
    literal = [pattern.replace("[", "[[]").replace("?", "[?]") for pattern in patterns]
    case = str.casefold if ignore_case else str
    return any(fnmatchcase(case(value), case(pattern)) for value in values for pattern in literal)
