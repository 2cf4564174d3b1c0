"""Lists a reviewer's settings as text, and the changes between two revisions of them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from wakeline.publisher.v1.connection_pb2 import Reviewer
from wakeline.publisher.v1.policy_pb2 import Policy
from wakeline_wording.policy_dict import DEFAULTS, policy_to_dict


class Setting(NamedTuple):
    key: str
    value: str
    is_default: bool


class Edit(NamedTuple):
    key: str
    before: str
    after: str


def of_policy(policy: Policy) -> list[Setting]:
    values = {key: _text(value) for key, value in policy_to_dict(policy, DEFAULTS).items()}
    return [Setting(key, value, value == _text(DEFAULTS[key])) for key, value in values.items()]


def of_reviewer(reviewer: Reviewer, names: Mapping[int, str]) -> list[Setting]:
    """`names` holds the names of repositories by id. One that the installation has lost has only its id."""
    overridden = [
        Setting(f"{key} in {name}", _text(value), is_default=False)
        for override in reviewer.overrides
        for name in [names.get(override.repository_id, f"repository {override.repository_id}")]
        for key, value in policy_to_dict(override.policy, override.fields).items()
    ]
    agent = Setting("agent_profile", reviewer.agent_profile or "an outside agent", is_default=False)
    return [agent, *of_policy(reviewer.policy), *overridden]


def edits(before: Reviewer, after: Reviewer, names: Mapping[int, str]) -> list[Edit]:
    old, new = ({each.key: each.value for each in of_reviewer(reviewer, names)} for reviewer in (before, after))
    unset = "not overridden"
    return [Edit(key, old.get(key, unset), new.get(key, unset)) for key in old | new if old.get(key) != new.get(key)]


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Mapping):
        value = "; ".join(f"{key}: {_text(each)}" for key, each in value.items() if each)
    elif isinstance(value, list):
        value = ", ".join(value)
    # Not "none": an empty filter, such as `authors`, lets every one through.
    return str(value) or "not set"
