"""A client in the cluster. It appends until its input closes, and dies of the first call that fails."""

import select
import sys

import wakeline
from wakeline.history.v1 import service_pb2 as pb

with wakeline.Client() as client:
    client.history.CreateSession(pb.CreateSessionRequest(session_id="steady"))
    appended = 0
    while not select.select([sys.stdin], [], [], 0.1)[0]:
        entry = {"entry_id": str(appended), "kind": "ENTRY_KIND_USER", "parts": [{"text": "Still there?"}]}
        client.history.AppendEntries(pb.AppendEntriesRequest(session_id="steady", entries=[entry]))
        appended += 1
    sys.stdout.write(f"{appended} {sum(1 for _ in client.entries('steady'))}")
