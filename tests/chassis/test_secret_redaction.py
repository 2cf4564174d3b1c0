"""Secrets are removed from text, and nothing else is."""

import random
import string
import time

import pytest

from wakeline_chassis.secret_redaction import redact

_random = random.Random(1)


def made_up(length, alphabet=string.ascii_letters + string.digits):
    return "".join(_random.choices(alphabet, k=length))


KEYS = {
    "GitHub": f"ghp_{made_up(36)}",
    "GitHub, escaped for Markdown": f"ghp\\_{made_up(36)}",
    "GitHub, fine-grained": f"github_pat_{made_up(22)}_{made_up(59)}",
    "GitLab": f"glpat-{made_up(20)}",
    "Anthropic": f"sk-ant-api03-{made_up(93)}AA",
    "OpenAI": f"sk-proj-{made_up(48)}",
    "hexadecimal": f"sk-{made_up(32, '0123456789abcdef')}",
    "Stripe": f"sk_live_{made_up(24)}",
    "Google": f"AIza{made_up(35)}",
    "Hugging Face": f"hf_{made_up(34, string.ascii_letters)}",
    "npm": f"npm_{made_up(36)}",
    "Slack": f"xoxb-1234567890-1234567890-{made_up(24)}",
    "AWS": f"AKIA{made_up(16, string.ascii_uppercase)}",
    "run token": f"wlr_{made_up(64, '0123456789abcdef')}YWNtZQ",
    "private key": f"-----BEGIN RSA PRIVATE KEY-----\n{made_up(64)}\n{made_up(64)}\n-----END RSA PRIVATE KEY-----",
    "the start of a private key": f"-----BEGIN PRIVATE KEY-----\n{made_up(64)}\n{made_up(40)}",
}


@pytest.mark.parametrize("key", KEYS.values(), ids=KEYS)
def test_a_key_is_removed_wherever_a_sentence_puts_it(key):
    for place in ("{}", "é `{}` é", "It is {}.", "Rotate {}, then go on", "({})", "**{}**", '"{}"', "\ufeffa\0b\0 {}"):
        assert redact(place.format(key)) == place.format("[redacted]")


@pytest.mark.parametrize(
    ("place", "secret"),
    [
        ("postgres://app:{}@db/prod", "hunter2"),
        ("`postgresql+asyncpg://app:{}@db:5432/prod`", "p@ss"),
        ("redis://:{}@[::1]:6379", "hunter2"),
        ("https://ci:{}@example.com/a.git", "hünter"),
        ("jdbc:mysql://db/prod?user=app&password={}&ssl=true", "hunter"),
        ("Server=db;User Id=app;Password={};", "hunter2"),
        ('db_password = "{}"', "hunter2"),
        ('{{"apiKey": "{}"}}', made_up(32)),
        ("DB_PASSWORD={}\nDEBUG=1", "hunter2"),
        ("POSTGRES_PASSWORD: {}\n", "s3cr3tPass"),
        ("DB_PASSWORD={}", "supersecret"),
        ('password = "{}"', "correcthorse"),
        ("spring.datasource.password={}", "hunter2"),
        ("It connects with host=db password={}.", "hunter2"),
        ("SECRET_KEY={}", made_up(15) + "7"),
        ("`mysql --password {}`", "hunter2"),
        ("ENV DB_PASSWORD {}", "hunter2"),
        ('password: str = "{}"', "hunter2"),
        ('config["password"] = "{}"', "hunter2"),
        ('DB_PASS = "{}"', "hunter2"),
        ('os.getenv("DB_PASSWORD", "{}")', "hunter2"),
        ('{{\\"password\\": \\"{}\\"}}', "hunter2"),
        ("<password>{}</password>", "hunter2"),
        ("postgres://app:{}@db/prod", "pa/ss+1"),
        ("postgres://app@server:{}@db/prod", "hunter2"),
        ("app:{}@tcp(db:3306)/prod", "hunter2"),
        ("https://{}@github.com/acme/billing", made_up(40, "0123456789abcdef")),
        ("https://example.com/v1?api_key={}&page=2", made_up(15) + "7"),
        ("AccountName=acme;AccountKey={};", made_up(86) + "=="),
        ("Authorization: Basic {}", "YWRtaW46aHVudGVyMg=="),
        ("aws_secret_access_key = {}", made_up(40)),
        ("api_key: {}", "qzjxkwvb7mhtrplcn4dgfsyu"),
        ("Authorization: Bearer {}", made_up(40)),
    ],
)
def test_a_password_is_removed_and_what_surrounds_it_stays(place, secret):
    assert redact(place.format(secret)) == place.format("[redacted]")
    assert redact(place.format("[redacted]")) == place.format("[redacted]")


@pytest.mark.parametrize(
    "text",
    [
        "github_pat_expiration_warning_days = 7",
        '<label class="sk-toggleable__label-arrow sk-container-id-1-estimator">',
        "ghs_installation_token_cache_seconds",
        "postgres://app:${DB_PASSWORD}@db/prod postgres://app:{password}@db postgres://user:password@localhost",
        "http://localhost:8080/users/@me git@github.com:acme/billing.git ssh://git@host:22/a",
        "connect(password=password2, token=settings.github_installation_token_v2)",
        'password = os.environ["DB_PASSWORD"]\ntoken = "access_token"\nsecret_name = "db-credentials-v2"',
        "token = getInstallationAccessTokenForRepository",
        "token = self.oauth2_client.get_v2_id_token()\nsecret = kv_v2.s3_db_key_for_v1_api",
        "secret = generateBase64EncodedSecretForUser(user)",
        "token: OAuth2AuthorizationCodeRequestAuthenticationToken",
        "password = base64.b64decode(raw)\npassword = form.password1\npassword: new_password2\npassword: SecretStr",
        'errors.password = "required"\nconnect(API_KEY=settings.KEY_V2)',
        '<Login password={state.password2} />\nrender_pass = "gbuffer2"',
        "private_key: ~/.ssh/id_ed25519_prod_v2",
        '"jsonwebtoken": "9.0.0-beta1"',
        "sk-fading-circle-1-2-3-4-5-6",
        "postgres://app:#{password}@db redis://cache:6379/0",
        "Basic authentication/authorization, or a Bearer token",
        'key.startswith("-----BEGIN PRIVATE KEY-----")',
        "Commit 4a3aea7958083fcecf9e6febf4cf83444a3aea79, run 0b7e3a52-5f0c-4d0e-9c57-1d2f3a4b5c6d",
        "half a pair \ud83d",
        "",
    ],
)
def test_ordinary_text_stays(text):
    assert redact(text) == text


def test_a_key_is_found_at_any_offset_of_a_long_text():
    key = KEYS["GitLab"]
    for offset in range(28 * 1024 - 30, 33 * 1024, 13):
        assert key[-8:] not in redact(f"{' ' * offset}{key} and more")


@pytest.mark.parametrize(
    "piece", ["-----BEGIN PRIVATE KEY-----", "a://a:", "token=", "sk-", ". ", "PASSWORD=a", "redis://:"]
)
def test_text_built_to_be_slow_takes_linear_time(piece):
    redact("Loads the catalog.")
    started = time.thread_time()
    redact(piece * (2**19 // len(piece)))
    assert time.thread_time() - started < 3
