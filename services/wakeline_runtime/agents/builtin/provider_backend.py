"""One model provider on this replica: its connection, the request settings that work, and its error messages."""

import asyncio
import re
from collections.abc import Iterable

from wakeline.trajectory.v1.observation_pb2 import FailureKind
from wakeline_chassis.secret_redaction import redact
from wakeline_runtime.config.agents_file import Secrets, redact_secrets
from wakeline_runtime.config.agents_schema import ModelChoice, Provider
from wakeline_runtime.errors import TurnFailed
from wakeline_runtime.models.model_failure import ModelFailure
from wakeline_runtime.models.provider_client import connect
from wakeline_runtime.models.settings_negotiation import ModelSettings
from wakeline_runtime.store.records import Run

MAX_QUOTED_CHARS = 600
_READ_CHARS = 8192

_FAILURE_PHRASES = {
    "UNREACHABLE": "cannot be reached",
    "TIMEOUT": "did not answer in time",
    "RATE_LIMITED": "is limiting requests",
    "PROVIDER_ERROR": "is failing",
    "UNAUTHORIZED": "refused the key",
    "REJECTED": "refused the request",
    "BROKEN_RESPONSE": "gave no whole answer",
}
# Providers quote part of a rejected key, which the patterns for whole keys do not match.
_PART_OF_A_KEY = re.compile(r"\bsk-[\w*.-]*[\w*]|(?<![\w*-])[\w-]*\*{3,}[\w-]*")
# A shorter value, such as an API version, is no secret, and would be replaced inside ordinary words.
_SHORTEST_SECRET = 8


class Backend:
    def __init__(self, provider: Provider, secrets: Secrets, models: Iterable[ModelChoice]) -> None:
        key, headers, url = secrets.api_key(provider), secrets.headers(provider), provider.base_url
        self.provider = provider
        self.model = connect(provider, key, headers)
        self.capacity = asyncio.Semaphore(provider.concurrent_calls)
        self._first_guesses = {choice.model: ModelSettings.initial(provider, choice) for choice in models}
        # The settings of the last successful request for each model and effort. Later turns start with them.
        self._working: dict[tuple[str, str], ModelSettings] = {}
        others = " ".join([*headers.values(), url.password or "", *(value for _, value in url.query_params())])
        self._secrets = [key or "", *(word for word in others.split() if len(word) >= _SHORTEST_SECRET)]

    def settings_for(self, run: Run) -> ModelSettings:
        return self._working.get((run.model, run.effort)) or self._first_guesses[run.model]

    def remember(self, run: Run, settings: ModelSettings) -> None:
        self._working[run.model, run.effort] = settings

    async def turn_failure(self, run: Run, failure: ModelFailure) -> TurnFailed:
        kind = FailureKind.Name(failure.kind).removeprefix("FAILURE_KIND_")
        status = f" (HTTP {failure.status_code})" if failure.status_code else ""
        what = f"{self.name(run)} {_FAILURE_PHRASES[kind]}{status}."
        quotation = await self.quote(failure.provider_message)
        return TurnFailed(f"MODEL_{kind}", " ".join(filter(None, [what, quotation, failure.hint])))

    def name(self, run: Run) -> str:
        url = self.provider.base_url
        return f"The model {run.provider}:{run.model} at {url.host}:{url.port}"

    async def quote(self, message: str) -> str:
        """Quotes a provider's message for an error: with secrets redacted, on one line, and truncated."""
        if not message.strip():
            return ""
        # Redact far more text than is kept, so that the final truncation cannot leave half of a secret.
        message = await asyncio.to_thread(redact, redact_secrets(message[:_READ_CHARS], self._secrets))
        printable = "".join(each if each.isprintable() else " " for each in _PART_OF_A_KEY.sub("[redacted]", message))
        line = " ".join(printable.split())
        return f'It said: "{line if len(line) <= MAX_QUOTED_CHARS else line[:MAX_QUOTED_CHARS] + "…"}"'
