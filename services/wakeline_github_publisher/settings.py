"""The publisher's settings, which are read from `WAKELINE_*` environment variables."""

from pydantic import Field, FilePath, HttpUrl, PositiveFloat

from wakeline_chassis.settings import ServiceSettings


class PublisherSettings(ServiceSettings):
    encryption_keys_file: FilePath = Field(
        description="Fernet keys for the Apps' credentials, one to a line. The first encrypts, and all decrypt."
    )
    github_api_urls: list[str] = Field(["https://api.github.com"], description="The API URLs that connections may use.")
    github_timeout_seconds: PositiveFloat = Field(15, description="The deadline for one whole request to GitHub.")
    settling_seconds: float = Field(
        30,
        ge=0,
        description="How long GitHub's lists may lag behind a write. With the timeout, it is the bound within which "
        "[an object appears once](../architecture.md#publishing-once).",
    )
    repository_wait_seconds: PositiveFloat = Field(
        20, description="How long a review's context, or a search, waits for the repository to download."
    )
    run_token_seconds: PositiveFloat = Field(3600, description="How long a run token lasts.")
    write_interval_seconds: float = Field(1, ge=0, description="The pause between an installation's writes.")
    unpaced_api_urls: list[str] = Field([], description="The API URLs whose writes need no pause, such as a sandbox's.")
    push_quiet_seconds: float = Field(
        30, ge=0, description="How long a push that follows another within a minute waits for the next one."
    )
    recovery_interval_seconds: PositiveFloat = Field(
        300, description="How often webhooks that did not arrive are fetched."
    )
    public_url: HttpUrl | None = Field(
        None, description="The console's URL, for the links in a review. Without it, a review shows commands."
    )
