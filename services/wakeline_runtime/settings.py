from pydantic import Field, FilePath, HttpUrl, PositiveInt

from wakeline_chassis.settings import ServiceSettings


class RuntimeSettings(ServiceSettings):
    token_file: FilePath = Field(description="A platform token, which someone else rotates.")
    session_history_address: str = Field(description="As host:port.")
    github_publisher_address: str = Field(description="As host:port.")
    publisher_mcp_url: HttpUrl
    ca_file: FilePath | None = Field(None, description="Turns on TLS towards the other services.")
    agents_file: FilePath | None = Field(None, description="Providers and agent profiles, in TOML.")
    concurrent_executions: PositiveInt = Field(64, description="On one replica. A tenant gets half at most.")
