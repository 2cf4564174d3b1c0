"""The built-in agent's loop. It acts only on what its session holds, so any replica can go on with it."""

from dataclasses import dataclass
from datetime import UTC, datetime

from wakeline.history.v1.entry_pb2 import Entry
from wakeline.trajectory.v1.observation_pb2 import FailureKind
from wakeline.type.v1.termination_pb2 import TERMINATION_COMPLETED, TERMINATION_STEP_LIMIT
from wakeline_runtime.domain import review_prompt, steps, transcript
from wakeline_runtime.domain.execution import Ending, failure
from wakeline_runtime.domain.model import Model, ModelFailure
from wakeline_runtime.domain.profiles import Profile, Provider
from wakeline_runtime.tools.publisher import PublisherTools
from wakeline_runtime.usecases.journal import Journal
from wakeline_runtime.usecases.model_call import ModelCall

_WHAT_WENT_WRONG = {
    "UNREACHABLE": "cannot be reached",
    "TIMEOUT": "did not answer in time",
    "RATE_LIMITED": "is limiting requests",
    "PROVIDER_ERROR": "is failing",
    "UNAUTHORIZED": "refused the key",
    "REJECTED": "refused the request",
    "BROKEN_RESPONSE": "gave no whole Chat Completions stream",
}


@dataclass(frozen=True, slots=True)
class Turn:
    journal: Journal
    profile: Profile
    provider: Provider
    model: Model
    tools: PublisherTools

    async def run(self) -> Ending:
        journal = self.journal
        await journal.open()
        if not journal.transcript:
            await journal.append(transcript.opening(journal.run, review_prompt.TEXT))
        specs = await self.tools.specs()
        while (answer := transcript.final_answer(journal.transcript)) is None:
            for call in transcript.open_calls(journal.transcript):
                await self._call_tool(call)
            if transcript.model_calls(journal.transcript) >= self.profile.max_model_calls:
                message = f"The agent made the {self.profile.max_model_calls} model calls that its profile allows."
                return Ending(TERMINATION_STEP_LIMIT, reason="STEP_LIMIT", message=message)
            model_call = ModelCall(journal, self.model, self.provider)
            try:
                await journal.append(await model_call.make(specs))
            except ModelFailure as error:
                return self._model_failed(error)
            if model_call.was_cut_off:
                return failure(
                    "MODEL_ANSWER_CUT_OFF", "The provider cut the answer off, at its token limit or by its filter."
                )
        return Ending(TERMINATION_COMPLETED, answer=answer)

    async def _call_tool(self, call: Entry) -> None:
        start = datetime.now(UTC)
        text, failed = await self.tools.call(call.tool_call.name, transcript.text_of(call))
        result = transcript.result_of(self.journal.run, call, text, failed=failed)
        # The step goes first: after the append, no replica would come back to record it.
        await self.journal.record(steps=[steps.tool_call(call, result, start, datetime.now(UTC))])
        await self.journal.append([result])

    def _model_failed(self, error: ModelFailure) -> Ending:
        kind = FailureKind.Name(error.kind).removeprefix("FAILURE_KIND_")
        url = self.provider.base_url
        status = f" (HTTP {error.status_code})" if error.status_code else ""
        model = f"The model {self.profile.provider}:{self.profile.model} at {url.host}:{url.port}"
        return failure(f"MODEL_{kind}", f"{model} {_WHAT_WENT_WRONG[kind]}{status}. {error.hint}".rstrip())
