"""Exports a session as JSON Lines: one line for the session, then one for each entry and each value of its state."""

from collections.abc import Iterator

from google.protobuf import json_format
from google.protobuf.message import Message

import wakeline
from wakeline.history.v1.service_pb2 import CreateSessionRequest, ListStateRequest
from wakeline.history.v1.session_pb2 import Session
from wakeline_cli.terminal import json_text


def lines(client: wakeline.Client, session: Session, checkpoint_id: str) -> Iterator[str]:
    header = CreateSessionRequest(
        session_id=session.session_id,
        owner=session.owner,
        name=session.name,
        settings=session.settings,
        labels=session.labels,
    )
    yield line("session", header, sort_keys=True)
    last = 0
    for entry in client.entries(session.session_id, checkpoint_id=checkpoint_id):
        # A checkpoint means nothing outside the platform that gave it out.
        entry.checkpoint_id = ""
        last = entry.position
        yield line("entry", entry)
    request = ListStateRequest(session_ids=[session.session_id], checkpoint_id=checkpoint_id, page_size=1000)
    while True:
        page = client.history.ListState(request)
        for value in page.state:
            if value.position <= last:
                value.checkpoint_id = value.session_id = ""
                yield line("state", value)
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token


def line(key: str, message: Message, *, sort_keys: bool = False, **others: object) -> str:
    fields = json_format.MessageToDict(message, preserving_proto_field_name=True)
    text = json_text({key: fields, **others}, separators=(",", ":"), sort_keys=sort_keys)
    # ASCII, so that no terminal acts on it and no editor finds a line end within it. JSON itself leaves DEL alone.
    return text.replace("\x7f", "\\u007f") + "\n"
