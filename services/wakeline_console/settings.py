"""The console's settings. Each is a `WAKELINE_*` environment variable."""

from pathlib import Path

from pydantic import Field, FilePath, HttpUrl, PositiveFloat, PositiveInt, field_validator

from wakeline_chassis.settings import HttpSettings


class ConsoleSettings(HttpSettings):
    public_url: HttpUrl | None = Field(
        None,
        description="Where browsers reach the console, without a path. It answers to that host and to loopback, "
        "and with `https` its cookies are secure.",
    )
    allowed_hosts: list[str] = Field([], description="Other `Host` headers to answer to, as JSON.")
    oauth2_proxy_url: HttpUrl | None = Field(
        None,
        description="An oauth2-proxy beside the console, run with `--set-authorization-header`. "
        "It signs in the visitors whose requests carry no token.",
    )
    sign_in_links: bool = Field(
        False,
        description="Offer the single-use links of `wakeline console`, which need a single replica. "
        "Otherwise every request must carry a token from the proxy.",
    )
    sign_in_folder: Path | None = Field(
        None, description="Keeps the tokens of those who signed in by a link. Without it, a restart signs them out."
    )

    session_history_address: str = Field(description="As host:port.")
    trajectory_address: str = Field(description="As host:port.")
    github_publisher_address: str = Field(description="As host:port.")
    runtime_address: str = Field(description="As host:port.")
    ca_file: FilePath | None = Field(None, description="Turns on TLS towards the other services.")
    call_timeout_seconds: PositiveFloat = Field(15, description="How long a page waits for a service's answer.")
    live_pages: PositiveInt = Field(
        512, description="Pages that follow a session or an execution at once, on one replica."
    )

    @field_validator("public_url")
    @classmethod
    def _is_an_origin(cls, url: HttpUrl | None) -> HttpUrl | None:
        if url and (url.path not in (None, "/") or url.query or url.fragment or url.username):
            raise ValueError("give the console a host of its own, with no path")
        return url
