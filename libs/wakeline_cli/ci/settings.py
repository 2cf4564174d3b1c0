"""Validates the choices that a workflow makes for its review: the model, its key and the policy."""

import os
import tomllib
from dataclasses import dataclass
from pathlib import Path

from wakeline.publisher.v1.assessment_pb2 import SEVERITY_WARNING
from wakeline.publisher.v1.policy_pb2 import TOOL_RULE_REQUIRE_APPROVAL, Policy
from wakeline_cli.errors import BadInput
from wakeline_cli.local.model_option import ModelOption
from wakeline_cli.review.results import SeverityValue
from wakeline_wording.policy_dict import InvalidValue, policy_from_dict

KEY_VARIABLE = "MODEL_API_KEY"

_TRIGGER_KEYS = ("invokers", "listed_authors", "events", "drafts", "bots", "authors", "base_branches", "labels")


@dataclass(frozen=True)
class Settings:
    model: str | None
    reviewer: str
    policy: Policy
    fail_on: SeverityValue | None
    reviews_strangers: bool
    output_folder: Path


def pass_key_to_provider(model: str | None) -> None:
    """Moves the workflow's key into the variable from which the model's provider takes it."""
    key = os.environ.pop(KEY_VARIABLE, "").strip()
    if model is None:
        if key:
            raise BadInput("A key was given without a model. Name one, such as openai:NAME.")
        return
    variables = ModelOption.parse(model).key_variables
    if key and variables:
        os.environ[variables[0]] = key


def parse_policy(toml: str, fail_on: SeverityValue | None) -> Policy:
    """Parses a policy that the workflow itself holds. A file could come from the pull request, and so is never read."""
    try:
        values = tomllib.loads(toml)
        policy = policy_from_dict(values)
    except (ValueError, RecursionError, InvalidValue) as error:
        raise BadInput(f"The policy cannot be read: {str(error).rstrip('.')}.") from None
    if unused := [key for key in _TRIGGER_KEYS if key in values]:
        raise BadInput(f"The policy's {unused[0]} does not apply to a job. Use the workflow's `on` and `if`.")
    if TOOL_RULE_REQUIRE_APPROVAL in policy.tools.values():
        raise BadInput("The policy cannot require approval, because a job has no operator.")
    if fail_on is not None:
        # A job never fails for a finding that the pull request does not show.
        policy.minimum_severity = min(fail_on, policy.minimum_severity or SEVERITY_WARNING)
    return policy
