"""Makes calls, and keeps each with its answer."""

from tests.contract.rpc_catalog import sample_modules
from tests.releases.old_client import as_json, as_recorded
from tests.releases.release_folder import SETTLED
from tests.support.tenant import AUTHOR

OPERATOR = {"tenant": SETTLED, "user": "admin", "role": "operator"}
MEMBER = {"tenant": SETTLED, "user": AUTHOR, "role": "member"}


class Recording:
    def __init__(self, client):
        self.calls = []
        # Whole, unlike the calls' answers.
        self.heard = []
        self._client = client

    def ask(self, request, caller=OPERATOR, **more):
        """Returns the answer's first message."""
        call = self._call(request, caller, more)
        messages = self._client.messages(call)
        self.calls.append(call | {"answer": as_recorded(messages)})
        self.heard += messages
        return messages[0] if messages else None

    def ask_each_server(self, request):
        for server in self._servers(_rpc(request)):
            self.ask(request, server=server)

    def ask_in_vain(self, request, caller=OPERATOR):
        call = self._call(request, caller, {})
        answer = self._client.answer(call)
        assert "refusal" in answer, call
        self.calls.append(call | {"answer": answer})

    def _call(self, request, caller, more):
        rpc = _rpc(request)
        return {"rpc": rpc, "server": self._servers(rpc)[0], **more, "caller": caller, "request": as_json(request)}

    def _servers(self, rpc):
        return sample_modules()[self._client.methods[rpc].containing_service.full_name].SERVERS


def _rpc(request):
    return request.DESCRIPTOR.name.removesuffix("Request")
