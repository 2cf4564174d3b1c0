"""Runs in the environment with the newest versions, which are the last that were shown to work."""

from importlib.metadata import version

import pytest
from packaging.version import Version

from tests.dependency_versions.environment_definitions import OPTIONAL, REQUIRED


@pytest.mark.parametrize("requirement", [*REQUIRED, *OPTIONAL], ids=lambda each: each.name)
def test_no_release_that_may_break_is_allowed_untried(requirement):
    tried = Version(version(requirement.name))
    next_breaking = f"{tried.major + 1}" if tried.major else f"0.{tried.minor + 1}"
    assert next_breaking not in requirement.specifier, f"{tried} was tried, so the bound is <{next_breaking}"
