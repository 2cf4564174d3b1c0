"""Short ways to write entries and to make calls."""

import uuid

from wakeline._entry_text_and_media import text_of
from wakeline.history.v1 import service_pb2 as pb
from wakeline.history.v1.entry_pb2 import Entry

CHAT, RESPONSES, ANTHROPIC = FORMATS = (
    "CONTEXT_FORMAT_CHAT_COMPLETIONS",
    "CONTEXT_FORMAT_RESPONSES",
    "CONTEXT_FORMAT_ANTHROPIC_MESSAGES",
)
FAMILY = "\N{WOMAN}\N{ZERO WIDTH JOINER}\N{WOMAN}\N{ZERO WIDTH JOINER}\N{GIRL}"
IMAGE = {"media": {"media_type": "image/png", "data": b"\x89PNG\xff\x00"}}
TRACE = {"trace": {"activities": [{"action": "read", "target": "a.py"}], "changed_paths": ["b.py"]}}


def entry(kind, *parts, **fields):
    parts = [{"text": part} if isinstance(part, str) else part for part in parts]
    return Entry(**{"entry_id": uuid.uuid4().hex, **fields}, kind=f"ENTRY_KIND_{kind.upper()}", parts=parts)


def user(*parts, **fields):
    return entry("user", *parts, **fields)


def assistant(*parts, **fields):
    return entry("assistant", *parts, **fields)


def call(call_id, arguments="{}", name="lookup", **fields):
    return entry("tool_call", {"json": arguments}, tool_call={"call_id": call_id, "name": name}, **fields)


def result(call_id, *parts, **fields):
    return entry("tool_result", *parts, tool_call={"call_id": call_id}, **fields)


def signed(text, signature="signed", **fields):
    return entry("thinking", text, {"seal": {"signature": signature}}, **fields)


def reasoning(item_id, encrypted="encrypted", **provenance):
    seal = [{"seal": {"encrypted_content": encrypted}}] if encrypted else []
    return entry("thinking", "Weighing it.", *seal, provenance={"item_id": item_id, **provenance})


class History:
    def __init__(self, client):
        self.client = client
        self.stub = client.history

    def create(self, session_id, **fields):
        return self.stub.CreateSession(pb.CreateSessionRequest(session_id=session_id, **fields)).session

    def get(self, session_id="s"):
        return self.stub.GetSession(pb.GetSessionRequest(session_id=session_id)).session

    def append(self, *entries, to="s", **fields):
        return self.stub.AppendEntries(pb.AppendEntriesRequest(session_id=to, entries=entries, **fields))

    def fork(self, session_id, source="s", **fields):
        request = pb.ForkSessionRequest(session_id=session_id, source_session_id=source, **fields)
        return self.stub.ForkSession(request).session

    def rewind(self, session_id="s", **fields):
        request = pb.RewindSessionRequest(session_id=session_id, **{"request_id": uuid.uuid4().hex, **fields})
        return self.stub.RewindSession(request).session

    def update(self, *paths, **fields):
        fields = {"session_id": "s", "request_id": uuid.uuid4().hex, **fields}
        return self.stub.UpdateSession(pb.UpdateSessionRequest(update_mask={"paths": paths}, **fields)).session

    def delete(self, session_id="s", **fields):
        self.stub.DeleteSession(pb.DeleteSessionRequest(session_id=session_id, **fields))

    def listed(self, **filters):
        return [session.session_id for session in self.client.sessions(pb.ListSessionsRequest(**filters))]

    def entries(self, session_id="s", **options):
        return list(self.client.entries(session_id, **options))

    def texts(self, session_id="s", **options):
        return [text_of(each) for each in self.entries(session_id, **options)]

    def pages(self, session_id="s", **fields):
        request = pb.ListEntriesRequest(session_id=session_id, **fields)
        while True:
            yield (page := self.stub.ListEntries(request))
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def render(self, form, session_id="s", **fields):
        return self.client.render(pb.RenderContextRequest(session_id=session_id, format=form, **fields))
