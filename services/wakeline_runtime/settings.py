"""The runtime's settings, which are read from environment variables."""

from pathlib import Path

import platformdirs
from pydantic import Field, FilePath, HttpUrl, PositiveInt

from wakeline_chassis.settings import ServiceSettings


class RuntimeSettings(ServiceSettings):
    token_file: FilePath = Field(description="A file that holds a platform token. The runtime does not rotate it.")
    session_history_address: str = Field(description="Session history's gRPC port, as host:port.")
    trajectory_address: str = Field(description="The trajectory service's gRPC port, as host:port.")
    github_publisher_address: str = Field(description="The publisher's gRPC port, as host:port.")
    github_publisher_mcp_url: HttpUrl = Field(description="The URL of the publisher's `/mcp` endpoint.")
    ca_file: FilePath | None = Field(None, description="A CA bundle. Turns on TLS to the other services.")
    public_url: HttpUrl | None = Field(None, description="The console's URL, used in links to executions.")
    agents_file: FilePath | None = Field(None, description="Providers and agent profiles, in TOML.")
    concurrent_executions: PositiveInt = Field(
        512,
        description="The most turns that a replica runs at once, plus a quarter for replays. A tenant gets half.",
    )
    workspace_root: Path = Field(
        default_factory=lambda: platformdirs.user_data_path("wakeline") / "workspaces",
        description="Holds every workspace. Give the replicas one volume. Defaults to one in the user's data folder.",
    )
    allow_local_processes: bool = Field(
        False, description="Lets the `local` executor, which isolates nothing, run commands and outside agents."
    )
