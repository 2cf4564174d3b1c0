"""The settings of a trusted JWT issuer: where its keys are, and which claims give the tenant, user and role."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, FilePath, HttpUrl, model_validator

RoleName = Literal["member", "operator", "platform"]
# No HMAC: whoever can verify such a token can also sign one.
Algorithm = Literal["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]

_STRONGEST_FIRST: tuple[RoleName, ...] = ("platform", "operator", "member")


class Issuer(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    issuer: str = Field(min_length=1, description="The `iss` claim of the issuer's tokens.")
    audience: str = Field(min_length=1, description="The value that a token's `aud` claim must contain.")
    algorithms: tuple[Algorithm, ...] = Field(
        ("RS256", "ES256"), min_length=1, description="The signature algorithms to accept."
    )
    jwks_url: HttpUrl | None = Field(None, description="The URL of the issuer's JWKS. Set this or `public_key_file`.")
    jwks_token_file: FilePath | None = Field(
        None, description="A bearer token for a JWKS that needs one, as Kubernetes' does."
    )
    jwks_ca_file: FilePath | None = Field(None, description="A CA bundle to verify the JWKS server with.")
    public_key_file: FilePath | None = Field(None, description="A PEM file with one or more public keys.")

    tenant_claim: str = Field("tenant", description="The claim that holds the tenant: a name or a dotted path.")
    user_claim: str = Field("sub", description="The claim that holds the user: a name or a dotted path.")
    role_claim: str = Field("role", description="The claim that holds the role. In a list, the strongest role counts.")
    roles: Mapping[str, RoleName] = Field(
        # Not `platform`: a group that happens to have that name would open every tenant.
        {"operator": "operator", "member": "member"},
        description="Maps the issuer's role names to Wakeline's roles. A name that is not listed gives no role.",
    )
    subjects: Mapping[str, RoleName] = Field({}, description="Maps a `sub`, such as a service account, to a role.")

    @model_validator(mode="after")
    def _has_one_source_of_keys(self) -> Self:
        if bool(self.jwks_url) == bool(self.public_key_file):
            raise ValueError("set either jwks_url or public_key_file")
        return self

    def role(self, claims: Mapping[str, Any]) -> RoleName | None:
        if claims["sub"] in self.subjects:
            return self.subjects[claims["sub"]]
        claimed = _claim(claims, self.role_claim)
        names = claimed if isinstance(claimed, list) else [claimed]
        held = {self.roles.get(name) for name in names if isinstance(name, str)}
        return next((role for role in _STRONGEST_FIRST if role in held), None)

    def tenant(self, claims: Mapping[str, Any]) -> str:
        return _text(_claim(claims, self.tenant_claim))

    def user(self, claims: Mapping[str, Any]) -> str:
        return _text(_claim(claims, self.user_claim))


def _claim(claims: Mapping[str, Any], name: str) -> object:
    """Reads a claim by its exact name (Auth0's are URLs), or else as a dotted path (Keycloak's are nested)."""
    if name in claims:
        return claims[name]
    value: object = claims
    for key in name.split("."):
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def _text(value: object) -> str:
    return str(value) if type(value) in (str, int) else ""
