"""How the local platform chooses its model and its keys."""

import pytest

from wakeline_cli.errors import CliError
from wakeline_cli.local import default_agents_file
from wakeline_cli.local.options import Options
from wakeline_runtime.config import agents_file as runtime_file


def test_the_users_own_agents_file_names_the_model_and_its_keys(tmp_path, monkeypatch):
    (tmp_path / "agents.toml").write_text('[providers.ours]\napi_key_env = "OUR_KEY"\n')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WAKELINE_AGENTS_FILE", "agents.toml")

    options = Options.read(sandbox=True, model=None)

    assert (options.agents_file, options.model) == (tmp_path / "agents.toml", None)
    assert options.key_variables == {"OUR_KEY"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_variable_that_an_agents_file_names_is_the_runtimes(tmp_path, monkeypatch, encoding):
    lines = [
        'providers.ours = { api_key_env = "KEY", headers_env = { api-key = "HEADER" } }',
        'mcp_servers.search = { headers_env = { Authorization = "BEARER" }, pass_env = ["SERVERS"] }',
        'profiles.outside = { pass_env = ["AGENTS", "WAKELINE_TOKEN", 7], headers_env = "misshapen" }',
    ]
    (tmp_path / "agents.toml").write_bytes("\r\n\r\n".join(lines).encode(encoding))
    monkeypatch.setenv("WAKELINE_AGENTS_FILE", str(tmp_path / "agents.toml"))

    assert Options.read(sandbox=False, model=None).key_variables == {"KEY", "HEADER", "BEARER", "SERVERS", "AGENTS"}


@pytest.fixture
def configured(monkeypatch, tmp_path):
    """Returns the provider, profile, key and headers that the runtime derives from `--model` and these variables."""

    def configured(model, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        options = Options.read(sandbox=False, model=model)
        (tmp_path / "agents.toml").write_text(text := default_agents_file.for_provider(options.provider))
        assert options.model == model
        assert "made-up" not in text
        for name, value in options.provider.secrets.items():
            monkeypatch.setenv(name, value)
        agents = runtime_file.load(tmp_path / "agents.toml")
        (provider,), secrets = agents.providers.values(), runtime_file.Secrets.read(agents)
        return provider, agents.profiles["reviewer"], secrets.api_key(provider), secrets.headers(provider)

    return configured


@pytest.mark.parametrize(
    ("vendor", "base_url", "api"),
    [
        ("openai", "", "responses"),
        ("openai", "https://eu.api.openai.com/v1/", "responses"),
        ("openai", "http://127.0.0.1:9/api.openai.com", None),
        ("anthropic", "", "anthropic_messages"),
        ("anthropic", "http://127.0.0.1:9", "anthropic_messages"),
        *((vendor, "", None) for vendor in ("gemini", "openrouter", "deepseek", "xai")),
    ],
)
def test_the_model_flag_chooses_the_api(configured, vendor, base_url, api):
    variables = {f"{vendor.upper()}_API_KEY": "made-up", f"{vendor.upper()}_BASE_URL": base_url}

    provider, profile, key, headers = configured(f"{vendor}:big:7b", **variables)

    assert (provider.api, profile.provider, profile.model, key, headers) == (api, vendor, "big:7b", "made-up", {})


def test_a_model_server_of_ones_own_needs_no_key(configured):
    assert configured("openai:local", OPENAI_BASE_URL="http://127.0.0.1:9/v1")[2] is None


def test_a_password_in_the_base_url_is_sent_as_a_header_and_not_written(configured):
    provider, _, _, headers = configured("openai:m", OPENAI_BASE_URL="http://us:made-up@127.0.0.1:9/v1")

    assert (str(provider.base_url), headers) == ("http://127.0.0.1:9/v1", {"authorization": "Basic dXM6bWFkZS11cA=="})


def test_ollama_needs_no_variable_and_costs_nothing(configured):
    provider, _, key, _ = configured("ollama:qwen3:32b")

    assert (provider.base_url.port, provider.price.output, key) == (11434, 0, None)


def test_settings_follow_the_name(configured):
    option = "openai:m,api=responses,context_tokens=32768,max_output_tokens=999,timeout_seconds=900,effort=high"

    provider, profile, *_ = configured(option, OPENAI_BASE_URL="http://127.0.0.1:9/v1")

    assert (provider.api, provider.context_tokens, provider.max_output_tokens) == ("responses", 32768, 999)
    assert (provider.timeout_seconds, profile.efforts) == (900, ("high",))


@pytest.mark.parametrize(
    ("option", "variables"),
    [
        ("anthropic:m,workspace=wrkspc_1", {}),
        ("anthropic:m", {"ANTHROPIC_WORKSPACE_ID": "wrkspc_1"}),
        ("anthropic:m", {"ANTHROPIC_CUSTOM_HEADERS": "\nAnthropic-Workspace-Id: wrkspc_1\r\n"}),
    ],
)
def test_anthropic_is_sent_the_workspace(configured, option, variables):
    *_, headers = configured(option, ANTHROPIC_API_KEY="made-up", **variables)

    assert headers == {"anthropic-workspace-id": "wrkspc_1"}


def test_azure_takes_its_endpoint_as_the_portal_shows_it(configured):
    variables = {"AZURE_OPENAI_ENDPOINT": "https://ours.openai.azure.com/", "AZURE_OPENAI_API_KEY": "made-up"}

    provider, _, _, headers = configured("azure:deployment", **variables)

    assert (str(provider.base_url), headers) == ("https://ours.openai.azure.com/openai/v1", {"api-key": "made-up"})


@pytest.mark.parametrize(
    ("option", "expected_message"),
    [
        ("google:m", "one of openai, anthropic, gemini"),
        ("gemini:m", "needs GEMINI_API_KEY"),
        ("azure:m", "needs AZURE_OPENAI_ENDPOINT"),
        ("openai:m,context=1", "no setting 'context'. It has api, context_tokens"),
        ("openai:m,api=chat", "api takes chat_completions, responses or"),
        ("openai:m,context_tokens=32k", "takes a whole number, not '32k'"),
    ],
)
def test_a_bad_model_flag_says_what_it_takes(option, expected_message):
    with pytest.raises(CliError, match=expected_message):
        Options.read(sandbox=False, model=option)
