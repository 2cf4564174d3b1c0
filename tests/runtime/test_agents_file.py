from pathlib import Path

import pytest

from wakeline_chassis.errors import StartupError
from wakeline_runtime.config import agents_file
from wakeline_runtime.config.agents_file import Secrets

TEXT = """
[providers.gateway]
base_url = "http://127.0.0.1:1/v1"
price = { input = 0.1, output = "8" }

[profiles.reviewer]
provider = "gateway"
model = "llama3:70b"
version = 2
tenants = ["acme"]
"""


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "agents.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return agents_file.load(tmp_path / "agents.toml")

    return load


def test_a_profile_is_for_its_tenants_and_a_price_is_exact(load):
    agents = load(TEXT)
    assert (agents.for_tenant("acme")["reviewer"].version, agents.for_tenant("other")) == ("2", {})
    assert agents.providers["gateway"].price.as_message().input == "0.1"


@pytest.mark.parametrize("saved", [TEXT.encode("utf-8-sig"), TEXT.encode("utf-16"), TEXT.replace("\n", "\r\n\r\n")])
def test_the_file_loads_in_any_encoding_and_line_ending(load, saved):
    assert load(saved) == load(TEXT)


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (TEXT.replace('"8"', ""), "line 4"),
        (TEXT.replace("model =", "modle ="), "profiles.reviewer.modle"),
        (TEXT.replace('provider = "gateway"', 'provider = "other"'), "other, which is not defined"),
        (TEXT.replace("0.1", "-1"), "providers.gateway.price.input"),
        (b"PK\x03\x04\0", "not text in UTF-8"),
        (TEXT.replace("price =", "# price =") + "max_cost = 1", "profiles.reviewer.max_cost: No price is known"),
        (TEXT + "modes.all.nowhere = ['*']", "profiles.reviewer.modes names the server nowhere"),
        (TEXT + "command = ['agent']", "provider is only for the built-in agent"),
        (TEXT + "pass_env = ['WAKELINE_DATABASE_URL']", "profiles.reviewer.pass_env.0: .* never handed on"),
        (TEXT + "other_models = ['gateway']", "must have the form provider:model"),
        (TEXT + "[mcp_servers.docs]", "mcp_servers.docs: .* either url or command"),
        (TEXT + "max_seconds = nan", "profiles.reviewer.max_seconds"),
    ],
    ids=range(12),
)
def test_a_bad_file_names_the_line_or_the_key(load, content, says):
    with pytest.raises(StartupError, match=says):
        load(content)


def test_a_key_goes_only_to_the_provider_that_names_it(load, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    agents = load(TEXT)
    assert Secrets.read(agents).api_key(agents.providers["gateway"]) is None
    with pytest.raises(StartupError, match="needs a key in GATEWAY_KEY"):
        Secrets.read(load(TEXT.replace("price", 'api_key_env = "GATEWAY_KEY"\nprice')))


def test_the_example_loads():
    example = Path(__file__).parents[2] / "deploy" / "agents.example.toml"
    assert set(agents_file.load(example).for_tenant("acme")) >= {"reviewer", "private-reviewer", "coder"}
