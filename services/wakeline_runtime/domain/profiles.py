"""Providers and agent profiles. They come from the deployment, never from a caller."""

import hashlib
from collections.abc import Mapping
from decimal import Decimal
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, HttpUrl, model_validator

from wakeline.type.v1 import usage_pb2
from wakeline_chassis.text import is_name


def _name(value: str) -> str:
    if not is_name(value):
        raise ValueError("expected 1 to 128 letters, digits or ._:/@+-")
    return value


Name = Annotated[str, AfterValidator(_name)]
Dollars = Annotated[Decimal, Field(ge=0, max_digits=18, decimal_places=9)]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class Price(_Section):
    """For a million tokens."""

    input: Dollars
    output: Dollars
    cached: Dollars | None = None
    cache_write: Dollars | None = None

    def as_message(self) -> usage_pb2.Price:
        return usage_pb2.Price(**{name: f"{abs(value).normalize():f}" for name, value in self if value is not None})


class Provider(_Section):
    base_url: HttpUrl
    api_key_env: str | None = None
    price: Price | None = None
    simulated: bool = False
    timeout_seconds: float = Field(600, gt=0)

    @property
    def endpoint(self) -> str:
        """Tells one server from another. It is a hash, because a URL may hold a key."""
        return hashlib.sha256(str(self.base_url).encode()).hexdigest()[:16]


class Profile(_Section):
    provider: Name
    model: Name
    version: Name = "1"
    tier: Name = "standard"
    # None means every tenant.
    tenants: frozenset[str] | None = None
    # Of the publisher's tools it gets those that read, and `submit_review`.
    low_trust: bool = False
    max_model_calls: int = Field(200, ge=1)
    # Within the hour that a run token lasts.
    max_seconds: float = Field(1800, gt=0, le=3300)


class Agents(_Section):
    providers: Mapping[Name, Provider] = Field(default_factory=dict)
    profiles: Mapping[Name, Profile] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _providers_exist(self) -> Self:
        for name, profile in self.profiles.items():
            if profile.provider not in self.providers:
                raise ValueError(f"profiles.{name}.provider names {profile.provider}, which is not defined")
        return self

    def for_tenant(self, tenant: str) -> dict[str, Profile]:
        return {
            name: profile
            for name, profile in self.profiles.items()
            if tenant and (profile.tenants is None or tenant in profile.tenants)
        }
