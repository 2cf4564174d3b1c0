"""Exports a session as JSON Lines: one line for the session, then one for each entry."""

from collections.abc import Iterator

from google.protobuf import json_format
from google.protobuf.message import Message

import wakeline
from wakeline.history.v1.service_pb2 import CreateSessionRequest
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
    for entry in client.entries(session.session_id, checkpoint_id=checkpoint_id):
        # A checkpoint means nothing outside the platform that gave it out.
        entry.checkpoint_id = ""
        yield line("entry", entry)


def line(key: str, message: Message, *, sort_keys: bool = False) -> str:
    fields = json_format.MessageToDict(message, preserving_proto_field_name=True)
    # ASCII, so that no terminal acts on it and no editor finds a line end within it. JSON itself leaves DEL alone.
    return json_text({key: fields}, separators=(",", ":"), sort_keys=sort_keys).replace("\x7f", "\\u007f") + "\n"
