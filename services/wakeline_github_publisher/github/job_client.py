"""Sends requests with a CI job's `GITHUB_TOKEN`, in place of the tokens that an App's key would give."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from wakeline_github_publisher.github.errors import AccessWithdrawn, GitHubRefused
from wakeline_github_publisher.github.installation_client import Installation
from wakeline_github_publisher.github.transport import Response
from wakeline_wording.stored_review import ACTIONS_APP

JOB_LOGIN = f"{ACTIONS_APP}[bot]"


@dataclass(frozen=True, slots=True)
class JobInstallation(Installation):
    """The installation of GitHub's own Actions App. Its one token can be neither narrowed nor renewed."""

    job_token: str = field(default="", repr=False)

    async def token(self, **scope: Any) -> str:
        return self.job_token

    async def request(self, method: str, url: str, scope: Mapping[str, Any], **options: Any) -> Response:
        try:
            async with self.throttled():
                return await self.transport.request(method, url, self.job_token, **options)
        except GitHubRefused as refusal:
            if refusal.status_code == 401:
                raise AccessWithdrawn("GitHub refused the job's token, which expires when the job ends.") from None
            raise

    async def as_app(self, method: str, path: str, **options: Any) -> Response:
        raise AccessWithdrawn("A job's token cannot act as an App.")
