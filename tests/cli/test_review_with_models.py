"""`wakeline review --model` on a git repository, through each server that `dialect_servers` plays."""

import json

import pytest

from tests.runtime.provider_imitations import DIALECTS, refusal
from tests.support.git_repositories import Repository
from tests.support.local_platform import error_line
from tests.support.scripted_model import ScriptedModel

pytestmark = pytest.mark.slow

# By dialect, the option and the variable for the server's address.
COMMANDS = {
    "gemini": ("gemini:m", "GEMINI_BASE_URL"),
    "deepseek": ("deepseek:m", "DEEPSEEK_BASE_URL"),
    "openrouter": ("openrouter:vendor/m", "OPENROUTER_BASE_URL"),
    "xai": ("xai:m", "XAI_BASE_URL"),
    "local": ("ollama:m:7b,context_tokens=32768", "OLLAMA_BASE_URL"),
    "chat_only_gateway": ("openai:m", "OPENAI_BASE_URL"),
    "current_openai": ("azure:m,effort=high", "AZURE_OPENAI_ENDPOINT"),
    "older_openai": ("openai:m,api=responses", "OPENAI_BASE_URL"),
    "anthropic": ("anthropic:m,workspace=wrkspc_1", "ANTHROPIC_BASE_URL"),
}


@pytest.fixture
def review(stopped, existing_servers, tmp_path):
    repository = Repository(tmp_path / "project")
    repository.commit({"app.py": "x = 1\n"})
    repository.branch("change")
    repository.commit({"app.py": "x = 1\nprint(undefined)\n"})

    def review(server, option, url_variable):
        url = server.base_url("anthropic_messages" if option.startswith(("anthropic", "azure")) else "responses")
        key_variable = url_variable.replace("BASE_URL", "API_KEY").replace("ENDPOINT", "API_KEY")
        variables = existing_servers | {url_variable: url, key_variable: "made-up-key"}
        return stopped.cli("review", repository.path, "--model", option, "--json", env=variables)

    return review


@pytest.mark.parametrize("dialect", DIALECTS, ids=lambda dialect: dialect.name)
def test_a_review_is_published(review, dialect):
    with ScriptedModel(dialect.reviewer) as server:
        result = review(server, *COMMANDS[dialect.name])

    assert result.returncode == 0, result.stderr
    assert [(each["path"], each["line"]) for each in json.loads(result.stdout)["findings"]] == [("app.py", 2)]
    headers = server.requests[-1].headers
    assert headers.get("anthropic-workspace-id") == ("wrkspc_1" if dialect.name == "anthropic" else None)
    assert headers.get("api-key") == ("made-up-key" if dialect.name == "current_openai" else None)


def test_a_refusal_is_shown_in_the_providers_words_with_the_remedy(review):
    message = "anthropic-workspace-id is required when authenticating with an identity-linked API key"
    with ScriptedModel(lambda request: refusal(message)) as server:
        line = error_line(review(server, "anthropic:m", "ANTHROPIC_BASE_URL"), 1)

    assert f'(HTTP 400). It said: "{message}" Set ANTHROPIC_WORKSPACE_ID' in line
