"""A session service for Google ADK that stores events and state in Wakeline. It needs the extra `adk`."""

import hashlib
import itertools
import json
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import quote

from google.adk.errors import StaleSessionError
from google.adk.errors.already_exists_error import AlreadyExistsError
from google.adk.errors.session_not_found_error import SessionNotFoundError
from google.adk.events import Event, EventActions
from google.adk.sessions import BaseSessionService, Session, State
from google.adk.sessions.base_session_service import GetSessionConfig, ListSessionsResponse

from wakeline import _session_reads
from wakeline._client import AsyncClient, Client
from wakeline._errors import Aborted, NotFound
from wakeline._ids_and_utf8 import is_id
from wakeline._sans_io import Plan
from wakeline.adapters._adk_events import FORMAT, to_entries, to_event
from wakeline.adapters._connection import Connection, current_run_id
from wakeline.adapters._session_mirror import MAX_WRITE_ATTEMPTS, SessionMirror, owner_of
from wakeline.history.v1 import service_pb2 as pb
from wakeline.history.v1.state_pb2 import STATE_SCOPE_APP, STATE_SCOPE_USER, SharedStateValue, StateValue

__all__ = ["WakelineSessionService"]

_APP_LABEL = "adk.app"
_KEY_PREFIX = "adk/"
# Begins the key of a value whose own key is not a valid id. The value is then stored as `[key, value]`.
_HASHED = "#"
# Makes each request to create a session unique, so that only its own retry counts as a repeat.
_CREATION_KEY = "adk.creation"
_PREFIXES = {STATE_SCOPE_USER: State.USER_PREFIX, STATE_SCOPE_APP: State.APP_PREFIX}
_STALE = "The session has been modified in storage since it was loaded. Load it again before appending more events."


class _Mirror(SessionMirror):
    form = FORMAT

    @property
    def marker(self) -> str:
        """Identifies the events that a `Session` was loaded with. A change such as a new name does not affect it."""
        return f"{self.session_id} {self.transcript.checkpoint_id}"


class WakelineSessionService(BaseSessionService):
    """Keeps ADK's sessions in Wakeline. Each belongs to its `user_id`, who can read it and is erased with it."""

    def __init__(self, client: AsyncClient | Client) -> None:
        """An `AsyncClient` is faster, but only a `Client` works with `Runner.run` or with several event loops."""
        self._connection = Connection(client)

    async def create_session(
        self, *, app_name: str, user_id: str, state: dict[str, Any] | None = None, session_id: str | None = None
    ) -> Session:
        mirror = self._mirror(app_name, user_id, session_id or str(uuid.uuid4()))
        return await self._connection.run_async(_create(mirror, app_name, state or {}), mirror.lock)

    async def get_session(
        self, *, app_name: str, user_id: str, session_id: str, config: GetSessionConfig | None = None
    ) -> Session | None:
        mirror = self._mirror(app_name, user_id, session_id)
        return await self._connection.run_async(_load(mirror, app_name, config or GetSessionConfig()), mirror.lock)

    async def list_sessions(self, *, app_name: str, user_id: str | None = None) -> ListSessionsResponse:
        return ListSessionsResponse(sessions=await self._connection.run_async(_list(app_name, owner_of(user_id))))

    async def delete_session(self, *, app_name: str, user_id: str, session_id: str) -> None:
        mirror = self._mirror(app_name, user_id, session_id)
        await self._connection.run_async(mirror.delete(), mirror.lock)

    async def get_user_state(self, *, app_name: str, user_id: str) -> dict[str, Any]:
        shared = await self._connection.run_async(_session_reads.shared_state(owner_of(user_id), app_name))
        return dict(_decoded(each.key, each.value) for each in shared if each.scope == STATE_SCOPE_USER)

    async def append_event(self, session: Session, event: Event) -> Event:
        return (await self.append_events(session, [event]))[0]

    async def append_events(self, session: Session, events: list[Event]) -> list[Event]:
        """Stores events and their changes to state, atomically. Raises `StaleSessionError` if `session` is behind."""
        if complete := [event for event in events if not event.partial]:
            for event in complete:
                self._apply_temp_state(session, event)
                self._trim_temp_delta_state(event)
            mirror = self._mirror(session.app_name, session.user_id, session.id)
            await self._connection.run_async(self._append(mirror, session, complete), mirror.lock)
        return events

    def _mirror(self, app_name: str, user_id: str, session_id: str) -> _Mirror:
        return _Mirror.of(self._connection, owner_of(user_id), session_id, _alias_prefix(app_name) + session_id)

    def _append(self, mirror: _Mirror, session: Session, events: Sequence[Event]) -> Plan[Any, None]:
        entries = [entry for event in events for entry in to_entries(event, current_run_id())]
        delta = {key: value for event in events for key, value in event.actions.state_delta.items()}
        state, shared_state = _encoded(session.app_name, delta)
        for attempt in range(MAX_WRITE_ATTEMPTS):
            if attempt or session._storage_update_marker != mirror.marker:
                if not (yield from mirror.load()):
                    raise SessionNotFoundError(f"Session {session.id} not found.")
                if not _is_current(session, mirror):
                    break
            draft = mirror.transcript.copy()
            draft.extend(entries)
            try:
                yield from mirror.write(draft, state, shared_state)
            except (Aborted, NotFound):
                continue
            session._storage_update_marker, session.last_update_time = mirror.marker, events[-1].timestamp
            for event in events:
                self._commit_event_to_session(session, event)
            return
        raise StaleSessionError(_STALE)


def _create(mirror: _Mirror, app_name: str, initial: dict[str, Any]) -> Plan[Any, Session]:
    state, shared_state = _encoded(app_name, initial)
    state.append(StateValue(key=_CREATION_KEY, value=uuid.uuid4().bytes))
    request = pb.CreateSessionRequest(labels={_APP_LABEL: app_name}, state=state, shared_state=shared_state)
    if not (yield from mirror.create(request)):
        raise AlreadyExistsError(f"Session with id {mirror.name} already exists.")
    if not (session := (yield from _load(mirror, app_name, GetSessionConfig()))):
        raise SessionNotFoundError(f"Session {mirror.name} was deleted as it was created.")
    return session


def _load(mirror: _Mirror, app_name: str, config: GetSessionConfig) -> Plan[Any, Session | None]:
    if not (loaded := (yield from mirror.load_with_state(key_prefix=_KEY_PREFIX, app=app_name))):
        return None
    state = _merged(loaded.state, loaded.shared_state)
    session = Session(id=mirror.name, app_name=app_name, user_id=mirror.owner, state=state)
    after = config.after_timestamp
    wanted = (event for event in _newest_first(mirror) if after is None or event.timestamp >= after)
    session.events = list(itertools.islice(wanted, config.num_recent_events))[::-1]
    last = next(_newest_first(mirror), None)
    session.last_update_time = last.timestamp if last else loaded.session.create_time.ToMicroseconds() / 1e6
    session._storage_update_marker = mirror.marker
    return session


def _list(app_name: str, owner: str) -> Plan[Any, list[Session]]:
    request = pb.ListSessionsRequest(owner=owner, labels={_APP_LABEL: app_name})
    found = yield from _session_reads.all_pages("ListSessions", request, "sessions")
    state = defaultdict(list)
    for value in (yield from _session_reads.state([each.session_id for each in found], key_prefix=_KEY_PREFIX)):
        state[value.session_id].append(value)
    shared_state = {}
    for user in {each.owner for each in found}:
        shared_state[user] = yield from _session_reads.shared_state(user, app_name)
    sessions = []
    for each in found:
        session = Session(
            id=each.alias.removeprefix(_alias_prefix(app_name)) or each.session_id,
            app_name=app_name,
            user_id=each.owner,
            state=_merged(state[each.session_id], shared_state[each.owner]),
            last_update_time=each.update_time.ToMicroseconds() / 1e6,
        )
        session._storage_update_marker = f"{each.session_id} {each.checkpoint_id}"
        sessions.append(session)
    return sorted(sessions, key=lambda session: (session.last_update_time, session.user_id, session.id))


def _newest_first(mirror: _Mirror) -> Iterator[Event]:
    return (event for message in reversed(mirror.transcript.messages) if (event := to_event(message)))


def _is_current(session: Session, mirror: _Mirror) -> bool:
    if session._storage_update_marker is not None:
        return session._storage_update_marker == mirror.marker
    # A session that was serialized has lost its marker.
    last = next(_newest_first(mirror), None)
    return (
        last is None
        or last.timestamp == session.last_update_time
        or last.id in [each.id for each in session.events[-1:]]
    )


def _alias_prefix(app_name: str) -> str:
    return f"{quote(app_name, safe='')}/"


def _encoded(app_name: str, delta: dict[str, Any]) -> tuple[list[StateValue], list[SharedStateValue]]:
    """Splits a change of state by scope. ADK's own serializer decides what becomes of a value that is not JSON."""
    state, shared_state = list[StateValue](), list[SharedStateValue]()
    kept = {key: value for key, value in delta.items() if not key.startswith(State.TEMP_PREFIX)}
    for name, value in EventActions(state_delta=kept).model_dump(mode="json")["state_delta"].items() if kept else ():
        for scope, prefix in _PREFIXES.items():
            if name.startswith(prefix):
                key, content = _key_and_content(name.removeprefix(prefix), value)
                shared_state.append(SharedStateValue(app=app_name, scope=scope, key=key, value=content))
                break
        else:
            key, content = _key_and_content(name, value)
            state.append(StateValue(key=_KEY_PREFIX + key, value=content))
    return state, shared_state


def _key_and_content(name: str, value: Any) -> tuple[str, bytes]:
    if name and not name.startswith(_HASHED) and is_id(_KEY_PREFIX + name):
        return name, json.dumps(value).encode()
    return _HASHED + hashlib.sha256(ascii(name).encode()).hexdigest(), json.dumps([name, value]).encode()


def _decoded(key: str, content: bytes) -> tuple[str, Any]:
    name, value = json.loads(content) if key.startswith(_HASHED) else (key, json.loads(content))
    return name, value


def _merged(state: Iterable[StateValue], shared_state: Iterable[SharedStateValue]) -> dict[str, Any]:
    merged = dict(_decoded(each.key.removeprefix(_KEY_PREFIX), each.value) for each in state)
    for each in shared_state:
        name, value = _decoded(each.key, each.value)
        merged[_PREFIXES[each.scope] + name] = value
    return merged
