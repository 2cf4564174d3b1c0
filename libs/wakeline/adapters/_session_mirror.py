"""An adapter's copy of a session, which lets each step read and write only what changed."""

import contextlib
import threading
import uuid
import weakref
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self, cast

from wakeline import _session_reads
from wakeline._append_batching import split
from wakeline._errors import AlreadyExists, NotFound
from wakeline._ids_and_utf8 import MAX_ID_BYTES, is_id
from wakeline._sans_io import Plan, call
from wakeline._suffixed_ids import with_suffix
from wakeline.adapters._connection import Connection, FifoLock
from wakeline.adapters._transcript import Transcript
from wakeline.history.v1 import service_pb2 as pb
from wakeline.history.v1.entry_pb2 import Entry
from wakeline.history.v1.state_pb2 import SharedStateValue, StateValue

# The end user to act for, or a function that returns the current one.
User = str | int | uuid.UUID | Callable[[], str | int | uuid.UUID] | None

# How often a write is tried again after changes to the session that do not conflict with it.
MAX_WRITE_ATTEMPTS = 20
# What one client keeps, of the sessions that it used last.
MAX_CACHED_SESSIONS = 1000
MAX_CACHED_BYTES = 64 * 2**20

_caches = weakref.WeakKeyDictionary[object, OrderedDict[object, "SessionMirror"]]()
_caches_lock = threading.Lock()


def owner_of(user: User) -> str:
    """Returns the owner to name in a request, which is empty for the token's own user."""
    if user is None:
        return ""
    name = user() if callable(user) else user
    if type(name) is int or isinstance(name, uuid.UUID):
        return str(name)
    # An empty name must not fall back to the service's own user, whose sessions all end users would then share.
    if not (isinstance(name, str) and is_id(name)):
        raise ValueError(f"A user must be 1 to {MAX_ID_BYTES} bytes of text with no control character, not {name!r}.")
    return name


class SessionMirror:
    """The session that a framework knows by `name`, as it was last read or written. Use it while holding `lock`.

    Frameworks reuse a name after deleting it, and for different users, which a session id does not allow. So the
    session is found by its alias. Its id is the name where that is free, because traces refer to it by the name.
    """

    form: ClassVar[str]

    def __init__(self, owner: str, name: str, alias: str) -> None:
        self.owner, self.name, self.alias = owner, name, alias
        self.lock = FifoLock()
        self.forget()

    @classmethod
    def of(cls, connection: Connection, owner: str, name: str, alias: str = "") -> Self:
        """Returns the mirror that all of a client's adapters share, so that one for each request costs little."""
        key = cls, owner, alias or name
        with _caches_lock:
            cache = _caches.setdefault(connection.client, OrderedDict())
            mirror = cache.pop(key, None) or cls(owner, name, alias or name)
            excess = sum(each.transcript.size_bytes for each in cache.values()) - MAX_CACHED_BYTES
            while excess > 0 or len(cache) >= MAX_CACHED_SESSIONS:
                excess -= cache.popitem(last=False)[1].transcript.size_bytes
            cache[key] = mirror
        return cast("Self", mirror)

    def forget(self) -> None:
        # The id is empty if the session does not exist, or has not been loaded.
        self.session_id = ""
        self.revision = 0
        self.transcript = self._other_branch = Transcript(self.form)

    def load(
        self, *, key_prefix: str = "", max_state_values: int = 0, app: str = ""
    ) -> Plan[Any, pb.LoadSessionResponse | None]:
        """Brings the mirror up to date, usually in one call. Returns None if there is no such session."""
        request = self._lookup(key_prefix=key_prefix, max_state_values=max_state_values, app=app)
        # The last known entry is read again, to see that it is still in the transcript.
        request.start_position = max(len(self.transcript.entries), 1)
        try:
            loaded: pb.LoadSessionResponse = yield from call("LoadSession", request)
            if self.session_id != loaded.session.session_id:
                self._other_branch = Transcript(self.form)
            self.transcript = yield from self._caught_up(loaded)
        except NotFound:
            self.forget()
            return None
        self.session_id, self.revision = loaded.session.session_id, loaded.session.revision
        return loaded

    def load_with_state(self, *, key_prefix: str = "", app: str = "") -> Plan[Any, pb.LoadSessionResponse | None]:
        """Like `load`, but the response holds all of the state, however many pages that takes."""
        loaded = yield from self.load(key_prefix=key_prefix, max_state_values=_session_reads.PAGE_SIZE, app=app)
        if loaded and loaded.has_more_state:
            del loaded.state[:]
            loaded.state.extend((yield from _session_reads.state([self.session_id], key_prefix=key_prefix)))
        if loaded and loaded.has_more_shared_state:
            del loaded.shared_state[:]
            loaded.shared_state.extend((yield from _session_reads.shared_state(loaded.session.owner, app)))
        return loaded

    def transcript_through(self, checkpoint_id: str, position: int) -> Plan[Any, Transcript]:
        """Returns a transcript that passes through a checkpoint of any branch. This needs no lock."""
        current = self.transcript
        for known in (current, self._other_branch):
            if known.passes_through(checkpoint_id, position):
                return known
        self._other_branch = found = yield from self._read_back(self.session_id, checkpoint_id, current)
        return found

    def create(self, request: pb.CreateSessionRequest | pb.ForkSessionRequest) -> Plan[Any, bool]:
        """Creates the session from a request that has no id or alias yet. Returns False if it exists already."""
        request.session_id, request.alias = self.name, self.alias
        while True:
            try:
                if isinstance(request, pb.ForkSessionRequest):
                    yield from call("ForkSession", request)
                    yield from self.load()
                else:
                    request.owner = self.owner
                    created = (yield from call("CreateSession", request)).session
                    self.session_id, self.revision = created.session_id, created.revision
                    self.transcript = Transcript(self.form)
            except AlreadyExists:
                if (yield from self.load()) or request.session_id != self.name:
                    return False
                request.session_id = with_suffix(self.name)
            else:
                return True

    def write(
        self, draft: Transcript, state: Sequence[StateValue] = (), shared_state: Sequence[SharedStateValue] = ()
    ) -> Plan[Any, None]:
        """Makes `draft` the transcript, and writes state. Raises `Aborted` if the mirror is out of date.

        The draft is a copy of a stored transcript, followed by new entries.
        """
        stored = len(draft.entries)
        while stored and not draft.entries[stored - 1].checkpoint_id:
            stored -= 1
        new, base = draft.entries[stored:], draft.entries[stored - 1].checkpoint_id if stored else ""
        whole = pb.AppendEntriesRequest(
            session_id=self.session_id,
            expected_revision=self.revision,
            entries=new,
            state=state,
            shared_state=shared_state,
        )
        if base != self.transcript.checkpoint_id:
            if base:
                whole.branch_from_checkpoint_id = base
            else:
                whole.branch_from_position = 0
        requests, checkpoint_ids = split(whole), []
        for request in requests:
            checkpoint_ids += (yield from call("AppendEntries", request)).checkpoint_ids
        for position, (entry, checkpoint_id) in enumerate(zip(new, checkpoint_ids, strict=True), stored + 1):
            entry.position, entry.checkpoint_id = position, checkpoint_id
        self.transcript, self.revision = draft, self.revision + len(requests)

    def delete(self) -> Plan[Any, None]:
        with contextlib.suppress(NotFound):
            session = (yield from call("LoadSession", self._lookup())).session
            yield from call("DeleteSession", pb.DeleteSessionRequest(session_id=session.session_id))
        self.forget()

    def _lookup(self, *, key_prefix: str = "", max_state_values: int = 0, app: str = "") -> pb.LoadSessionRequest:
        return pb.LoadSessionRequest(
            session_id=self.name,
            alias=self.alias,
            owner=self.owner,
            key_prefix=key_prefix,
            max_state_values=max_state_values,
            app=app,
        )

    def _caught_up(self, loaded: pb.LoadSessionResponse) -> Plan[Any, Transcript]:
        known, session, new = self.transcript, loaded.session, list(loaded.entries)
        if known.entries and not (new and _session_reads.is_same(new.pop(0), known.entries[-1])):
            return (yield from self._read_back(session.session_id, session.checkpoint_id, known))
        if (following := len(known.entries) + len(new) + 1) <= session.head_position:
            request = pb.ListEntriesRequest(
                session_id=session.session_id, checkpoint_id=session.checkpoint_id, start_position=following
            )
            new += yield from _session_reads.all_pages("ListEntries", request, "entries")
        return (yield from _extended(known.copy(), session.session_id, new)) if new else known

    def _read_back(self, session_id: str, checkpoint_id: str, known: Transcript) -> Plan[Any, Transcript]:
        if not checkpoint_id:
            return Transcript(self.form)
        shared, new = yield from _session_reads.entries_after_known(session_id, known.entries, checkpoint_id)
        return (yield from _extended(known.copy(up_to=shared), session_id, new))


def _extended(transcript: Transcript, session_id: str, new: Sequence[Entry]) -> Plan[Any, Transcript]:
    yield from _session_reads.fetch_content(session_id, (part for entry in new for part in entry.parts))
    transcript.extend(new)
    return transcript
