import http.server
import json
import threading
import time

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from pydantic import ValidationError

from wakeline_chassis.errors import Unauthenticated, Unavailable
from wakeline_chassis.identity.caller import NOBODY, Caller, Role
from wakeline_chassis.identity.issuer_settings import Issuer
from wakeline_chassis.identity.keys import KeySet
from wakeline_chassis.identity.verifier import TenantRequired, TokenExpired, Verifier

KEY = ec.generate_private_key(ec.SECP256R1())


@pytest.fixture
def verifier(tmp_path):
    path = tmp_path / "key.pem"
    path.write_bytes(
        KEY.public_key().public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    )
    trusted = {"audience": "wakeline", "public_key_file": path}
    return Verifier(
        [
            Issuer(issuer="plain", **trusted),
            Issuer(issuer="rsa-only", algorithms=["RS256"], **trusted),
            Issuer(
                issuer="company",
                tenant_claim="https://example.com/org",
                user_claim="email",
                role_claim="realm.roles",
                roles={"developer": "member", "sre": "operator"},
                subjects={"system:serviceaccount:wakeline:runtime": "platform"},
                **trusted,
            ),
        ]
    )


def bearer(key=KEY, algorithm="ES256", header=None, **claims):
    claims = {"iss": "plain", "aud": "wakeline", "exp": time.time() + 60, "sub": "u1", **claims}
    token = jwt.encode({name: value for name, value in claims.items() if value is not None}, key, algorithm, header)
    return {"authorization": f"Bearer {token}"}


def company(*roles, **claims):
    return bearer(
        iss="company", realm={"roles": roles}, **{"https://example.com/org": "acme", "email": "u@acme"} | claims
    )


@pytest.mark.parametrize(
    ("headers", "caller"),
    [
        (lambda: bearer(tenant="acme", role="member"), Caller("acme", Role.MEMBER, "u1")),
        (lambda: company("developer"), Caller("acme", Role.MEMBER, "u@acme")),
        (lambda: company("developer", "sre", "other"), Caller("acme", Role.OPERATOR, "u@acme")),
        # A group of that name at the issuer must not open every tenant.
        (lambda: bearer(tenant="acme", role="platform") | {"wakeline-tenant": "acme"}, NOBODY),
        # An issuer with role names of its own does not also get Wakeline's.
        (lambda: company("platform") | {"wakeline-tenant": "acme"}, NOBODY),
        (lambda: company("developer", email=None), NOBODY),
        (lambda: bearer(tenant="a\0b", role="operator"), NOBODY),
        (lambda: bearer(tenant={"not": "text"}, role="operator"), NOBODY),
        (lambda: service(tenant="caf%C3%A9"), Caller("café", Role.PLATFORM)),
        (lambda: service(tenant="acme", user="u2"), Caller("acme", Role.PLATFORM, "u2")),
        (lambda: service(tenant="acme", user=""), NOBODY),
    ],
)
async def test_claims_map_to_a_tenant_a_role_and_a_user(verifier, headers, caller):
    assert await verifier.caller(headers()) == caller


@pytest.mark.parametrize("scope", [{}, {"tenant": ""}, {"tenant": "a%00b"}, {"user": "u2"}])
async def test_a_platform_token_must_name_a_tenant(verifier, scope):
    with pytest.raises(TenantRequired):
        await verifier.caller(service(**scope))


def service(**scope):
    token = company(sub="system:serviceaccount:wakeline:runtime")
    return token | {f"wakeline-{key}": value for key, value in scope.items()}


@pytest.mark.parametrize(
    "claims",
    [
        {"exp": None},
        {"aud": None},
        {"sub": None},
        {"iss": None},
        {"iss": "unknown"},
        {"iss": "rsa-only"},
        {"exp": "soon"},
        {"key": "k" * 32, "algorithm": "HS256"},
        {"key": rsa.generate_private_key(65537, 2048), "algorithm": "RS256"},
    ],
    ids=lambda claims: claims.get("algorithm") or str(claims),
)
async def test_a_token_with_bad_claims_or_the_wrong_algorithm_is_refused(verifier, claims):
    with pytest.raises(Unauthenticated):
        await verifier.caller(bearer(tenant="acme", role="operator", **claims))


async def test_a_cached_token_still_expires(verifier, monkeypatch):
    headers = bearer(tenant="acme", role="member")
    await verifier.caller(headers)
    later = time.time() + 61
    monkeypatch.setattr(time, "time", lambda: later)
    with pytest.raises(TokenExpired):
        await verifier.caller(headers)


def test_a_shared_secret_cannot_be_configured():
    with pytest.raises(ValidationError, match="algorithms"):
        Issuer(issuer="a", audience="b", jwks_url="https://example.com/keys", algorithms=["HS256"])


@pytest.fixture
def jwks():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.fetches += 1
            keys = [json.loads(jwt.algorithms.ECAlgorithm.to_jwk(k.public_key())) | {"kid": n} for n, k in server.keys]
            self.send_response(server.status)
            self.end_headers()
            self.wfile.write(json.dumps({"keys": keys}).encode())

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.keys, server.status, server.fetches = [("old", KEY)], 200, 0
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


async def test_a_key_set_is_fetched_sparingly_follows_rotation_and_outlives_an_outage(jwks, monkeypatch):
    verifier = Verifier([Issuer(issuer="plain", audience="wakeline", jwks_url=f"http://127.0.0.1:{jwks.server_port}")])
    new = ec.generate_private_key(ec.SECP256R1())

    async def caller(key, key_id):
        return await verifier.caller(bearer(key, header={"kid": key_id}, tenant="acme", role="member"))

    monkeypatch.setattr(KeySet, "MIN_SECONDS_BETWEEN_FETCHES", 3600)
    assert (await caller(KEY, "old")).tenant == "acme"
    with pytest.raises(Unauthenticated):
        await caller(new, "new")
    assert jwks.fetches == 1

    monkeypatch.setattr(KeySet, "MIN_SECONDS_BETWEEN_FETCHES", -1)
    jwks.keys.append(("new", new))
    assert (await caller(new, "new")).tenant == "acme"

    jwks.status = 503
    with pytest.raises(Unavailable):
        await caller(new, "newer")
    assert (await caller(KEY, "old")).tenant == "acme"
