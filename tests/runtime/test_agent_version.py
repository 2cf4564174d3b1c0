"""A run's version changes when its profile or its prompt does."""

from wakeline_runtime import prompts
from wakeline_runtime.config.agents_schema import Profile


def version(**settings):
    return prompts.agent_version(Profile.model_validate({"provider": "openai", "model": "gpt-4o", **settings}))


def test_each_change_of_a_profile_or_of_a_built_in_prompt_gives_another_version(monkeypatch):
    changes = [{}, {"model": "o3"}, {"instructions": "Be brief."}, {"instructions": "Be kind."}, {"second_pass": True}]
    versions = [version(**each) for each in changes]
    monkeypatch.setattr(prompts, "GENERAL", prompts.GENERAL._replace(text="Another prompt."))
    assert len({*versions, version()}) == len(changes) + 1
    assert version(instructions="Be brief.", tenants=["acme"], tier="standard") == versions[2]


def test_a_profiles_own_version_does_not_hide_a_changed_prompt():
    before, after = (version(version="7", instructions=each) for each in ("Be brief.", "Be kind."))
    assert (before[:2], after[:2], before == after) == ("7-", "7-", False)
