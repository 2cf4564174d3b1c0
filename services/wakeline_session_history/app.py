"""The entry point of the session history service, which registers its endpoint and its workers."""

from functools import partial

from wakeline.trajectory.v1.events_pb2 import RetentionHoldsListed
from wakeline_chassis.database.group_commit import GroupCommit
from wakeline_chassis.erasure.hooks import ErasureHooks
from wakeline_chassis.search.indexer import erasing_too
from wakeline_chassis.service_host import Host, run
from wakeline_chassis.services import SESSION_HISTORY
from wakeline_chassis.stream_wakeups import ChangeNotifier
from wakeline_chassis.tenants.settings import RETENTION
from wakeline_session_history.api.servicer import SERVICE, SessionHistoryServicer
from wakeline_session_history.settings import HistorySettings
from wakeline_session_history.store import sessions, tables
from wakeline_session_history.usecases.add_titles import TITLES, add_titles
from wakeline_session_history.usecases.append import append_all, append_alone
from wakeline_session_history.usecases.delete_session import PURGE, purge
from wakeline_session_history.usecases.erase_user import erase_user
from wakeline_session_history.usecases.expire_sessions import expire, on_holds_listed
from wakeline_session_history.usecases.search_entries import EntryCorpus

MAX_REQUEST_BYTES = 40 * 2**20


async def wire(host: Host, settings: HistorySettings) -> None:
    emit, compress = settings.emit_entries_appended, settings.compress_entries
    alone = partial(append_alone, emit_events=emit, compress=compress)
    appends = GroupCommit(host.database, partial(append_all, emit_events=emit, compress=compress), optimistic=True)
    changes = ChangeNotifier(host.database, host.share_wakeups(), "session", sessions.revisions)
    host.resources.push_async_callback(appends.close)
    host.resources.push_async_callback(changes.close)

    host.serve(
        SERVICE,
        SessionHistoryServicer(host.database, appends, changes, host.admission, alone),
    )
    host.consume({RetentionHoldsListed: on_holds_listed})
    corpus = EntryCorpus()
    host.serve_search(corpus)
    host.serve_erasure(ErasureHooks(tables.metadata, erasing_too(corpus, erase_user)))
    host.add_worker(TITLES, add_titles, slots=1)
    host.add_worker(PURGE, purge, slots=4)
    host.add_worker(RETENTION, partial(expire, asks_for_holds=settings.trajectory_deployed), slots=2)


def main() -> None:
    run(SESSION_HISTORY, HistorySettings, wire, max_request_bytes=MAX_REQUEST_BYTES)
