import sys
import uuid
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import wakeline
from wakeline_cli import id_prefixes, terminal
from wakeline_cli.command_tree import App
from wakeline_cli.commands import options, time_options
from wakeline_cli.commands.options import FullOption, JsonOption, option
from wakeline_cli.errors import BadInput, CliError, ExitCode
from wakeline_cli.paging import iter_items
from wakeline_cli.platform_client import platform_client
from wakeline_cli.views import listing, output

if TYPE_CHECKING:
    from wakeline.history.v1.session_pb2 import Session

app = App("Read, fork, rewind, restore, delete, export and import transcripts.")

SessionArgument = Annotated[str, options.id_argument("session")]
NewId = Annotated[str | None, option("ID", "The new session's id.", "--id")]
Name = Annotated[str | None, option("TEXT", "The new session's name.")]
At = Annotated[str | None, option("POINT", "A position, or a checkpoint's whole id.")]
Etag = Annotated[str | None, option("TAG", "Refuse if the session no longer has this etag.")]
Setting = Annotated[str | None, option("TEXT", "Override the source session's value.")]

_NO_EARLIER_HEAD = "The session has no earlier head: it was never rewound."


@app.command("list")
def list_sessions(
    find: Annotated[str | None, option("WORDS", "Only those with these in their id, name or first message.")] = None,
    owner: options.OwnerFilter = None,
    label: options.LabelFilter = None,
    source: Annotated[str | None, option("SESSION", "Only the forks of this session.")] = None,
    since: time_options.SinceFilter = None,
    until: time_options.UntilFilter = None,
    active_since: Annotated[str | None, option("TIME", "Only those that last changed since this time.")] = None,
    active_until: Annotated[str | None, option("TIME", "Only those that have not changed after this time.")] = None,
    sort: Annotated[
        Literal["created", "active"] | None,
        typer.Option(help="Which time to list by, the latest first. Filtering by activity implies `active`."),
    ] = None,
    limit: options.LimitOption = options.DEFAULT_LIMIT,
    as_json: JsonOption = False,
) -> None:
    """List the latest sessions.

    Examples: `wakeline sessions list --label team=support --active-since 7d`, `wakeline sessions list --find oslo`
    """
    from wakeline.history.v1.service_pb2 import SESSION_ORDER_LAST_ACTIVE, ListSessionsRequest
    from wakeline_cli.views import session

    request = ListSessionsRequest(
        owner=owner or "",
        labels=options.pairs("--label", label),
        source_session_id=source or "",
        query=find or "",
        **time_options.time_range(since, until),
        **time_options.time_range(active_since, active_until, prefix="active"),
    )
    empty = "No session matches." if request.ListFields() else "No sessions yet."
    request.page_size = limit + 1
    if sort == "active" or (not sort and (active_since or active_until)):
        request.order = SESSION_ORDER_LAST_ACTIVE
    with platform_client() as client:
        id_prefixes.SESSION.set_filter(client, source, client.history.ListSessions, request, "source_session_id")
        listing.show("sessions", client.sessions(request), session.SESSIONS, empty=empty, as_json=as_json, limit=limit)


@app.command()
def show(session_id: SessionArgument, at: At = None, full: FullOption = False, as_json: JsonOption = False) -> None:
    """Show a session and its transcript.

    Examples: `wakeline sessions show 7b1c`, `wakeline sessions show 7b1c --at 12 --full`
    """
    from wakeline_cli.views import session

    with platform_client() as client:
        found = _get(client, session_id)
        entries = client.entries(found.session_id, checkpoint_id=_checkpoint(client, found, at))
        if as_json:
            with terminal.spinner("Reading the session"):
                documents = [output.to_dict(each) for each in entries]
            output.print_json({"session": output.to_dict(found), "entries": documents})
            return
        session.overview(found)
        for entry in entries:
            session.entry(entry, full=full)


@app.command()
def tail(
    session_id: SessionArgument,
    last: Annotated[int, typer.Option("--last", "-n", min=0, metavar="N", help="How many entries to begin with.")] = 10,
    full: FullOption = False,
    as_json: options.JsonLinesOption = False,
) -> None:
    """Follow a session as it is written, until it is deleted or you press Ctrl-C.

    Example: `wakeline sessions tail 7b1c --last 3`
    """
    from wakeline_cli.views import session

    with platform_client() as client:
        found = _get(client, session_id)
        for change in client.watch(found.session_id, after_position=max(0, found.head_position - last)):
            if as_json:
                terminal.print_json(output.to_dict(change), indent=None)
            elif change.deleted:
                output.heading("The session was deleted.")
            elif change.rewound:
                output.heading(f"The session was rewound to position {change.head_position}.")
            else:
                for entry in change.entries:
                    session.entry(entry, full=full)


@app.command()
def fork(
    session_id: SessionArgument,
    at: At = None,
    new_id: NewId = None,
    name: Name = None,
    workspace: Setting = None,
    provider_profile: Setting = None,
    model: Setting = None,
    effort: Setting = None,
    keep_owner: Annotated[bool, typer.Option("--keep-owner", help="Give it the source's owner, not you.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Start a new session from this one's head, or from an earlier point.

    Example: `wakeline sessions fork 7b1c --at 12 --id second-try`
    """
    from wakeline.history.v1.service_pb2 import ForkSessionRequest
    from wakeline.history.v1.session_pb2 import SessionSettings

    with platform_client() as client:
        source = _get(client, session_id)
        request = ForkSessionRequest(
            session_id=uuid.uuid4().hex if new_id is None else new_id,
            source_session_id=source.session_id,
            checkpoint_id="" if at is None else _checkpoint(client, source, at),
            name=name or "",
            owned_by_caller=not keep_owner,
            settings=SessionSettings(
                workspace=workspace or "",
                provider_profile=provider_profile or "",
                model=model or "",
                effort=effort or "",
            ),
        )
        _print(client.history.ForkSession(request).session, as_json=as_json)


@app.command()
def rewind(
    session_id: SessionArgument,
    to: Annotated[str, option("POINT", "A position, or a checkpoint's whole id. 0 empties it.")],
    etag: Etag = None,
    as_json: JsonOption = False,
) -> None:
    """Move a session's head back. `restore` undoes that.

    Example: `wakeline sessions rewind 7b1c --to 12`
    """
    from wakeline.history.v1.service_pb2 import RewindSessionRequest

    with platform_client() as client:
        before = _get(client, session_id)
        request = RewindSessionRequest(session_id=before.session_id, request_id=uuid.uuid4().hex, etag=etag or "")
        if to == "0":
            request.position = 0
        else:
            request.checkpoint_id = _checkpoint(client, before, to)
        _print(client.history.RewindSession(request).session, as_json=as_json)
    if before.checkpoint_id:
        terminal.progress(f"To undo this, rewind --to {before.checkpoint_id}")


@app.command()
def heads(
    session_id: SessionArgument, limit: options.LimitOption = options.DEFAULT_LIMIT, as_json: JsonOption = False
) -> None:
    """List where a session's head stood before each rewind or clearing, the latest first.

    Example: `wakeline sessions heads 7b1c`
    """
    from wakeline.history.v1.service_pb2 import ListEarlierHeadsRequest
    from wakeline_cli.views import session

    with platform_client() as client:
        request = ListEarlierHeadsRequest(session_id=id_prefixes.SESSION.resolve(client, session_id))
        found = iter_items(client.history.ListEarlierHeads, request, "heads", limit)
        listing.show("heads", found, session.HEADS, empty=_NO_EARLIER_HEAD, as_json=as_json, limit=limit)


@app.command()
def restore(
    session_id: SessionArgument,
    to: Annotated[str | None, option("CHECKPOINT", "One that `heads` lists. By default, the first.")] = None,
    etag: Etag = None,
    as_json: JsonOption = False,
) -> None:
    """Move a session's head to where it stood before a rewind. The present head is kept as an earlier one.

    Example: `wakeline sessions restore 7b1c`
    """
    from wakeline.history.v1.service_pb2 import ListEarlierHeadsRequest, RewindSessionRequest

    with platform_client() as client:
        before = _get(client, session_id)
        if to is None:
            listed = client.history.ListEarlierHeads(ListEarlierHeadsRequest(session_id=before.session_id, page_size=1))
            if not listed.heads:
                raise CliError(_NO_EARLIER_HEAD, ExitCode.NOT_FOUND)
            to = listed.heads[0].checkpoint_id
        request = RewindSessionRequest(
            session_id=before.session_id, request_id=uuid.uuid4().hex, checkpoint_id=to, etag=etag or ""
        )
        _print(client.history.RewindSession(request).session, as_json=as_json)


@app.command()
def delete(
    session_id: SessionArgument, etag: Etag = None, yes: options.YesOption = False, as_json: JsonOption = False
) -> None:
    """Delete a session permanently. Its forks keep what they inherited.

    Given only the beginning of an id, it asks first.

    Example: `wakeline sessions delete second-try`
    """
    from wakeline.history.v1.service_pb2 import DeleteSessionRequest
    from wakeline_cli.erasure.wait_for_session_erasure import wait_until_erased

    with platform_client(runs_work=True) as client:
        with id_prefixes.SESSION.deleting(client, session_id, yes=yes) as full_id:
            deleted = client.history.DeleteSession(DeleteSessionRequest(session_id=full_id, etag=etag or ""))
        wait_until_erased(client, full_id)
    output.result(f"Deleted the session {full_id}.", deleted, as_json=as_json)


@app.command()
def export(session_id: SessionArgument, at: At = None, _as_json: options.AlwaysJsonOption = False) -> None:
    """Print a session as JSON Lines, which `import` reads.

    Example: `wakeline sessions export 7b1c > session.jsonl`
    """
    from wakeline_cli.transcripts import exporting

    with platform_client() as client, terminal.spinner("Exporting the session"):
        found = _get(client, session_id)
        for line in exporting.lines(client, found, _checkpoint(client, found, at)):
            terminal.stdout.write(line)


@app.command("import")
def import_session(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The file, or - for standard input.")],
    new_id: NewId = None,
    name: Name = None,
    owner: Annotated[str | None, option("USER", "Instead of the file's owner, or you.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Store an exported session, or the messages of Chat Completions or Anthropic Messages.

    Example: `wakeline sessions import session.jsonl --id restored`
    """
    from wakeline.history.v1.service_pb2 import CreateSessionRequest
    from wakeline_cli.transcripts import importing

    with sys.stdin.buffer if str(file) == "-" else file.open("rb") as content:
        transcript = importing.read(content)
    header = transcript.header or CreateSessionRequest(session_id=uuid.uuid4().hex)
    header.MergeFrom(CreateSessionRequest(session_id=new_id or "", name=name or "", owner=owner or ""))
    with platform_client(create=True) as client:
        with terminal.spinner(f"Storing {len(transcript.entries):,} entries"):
            importing.store(client, header, transcript.entries, state=transcript.state.values())
        _print(_get(client, header.session_id), as_json=as_json)


def _get(client: "wakeline.Client", given: str) -> "Session":
    from wakeline.history.v1.service_pb2 import GetSessionRequest

    return client.history.GetSession(GetSessionRequest(session_id=id_prefixes.SESSION.resolve(client, given))).session


def _checkpoint(client: "wakeline.Client", session: "Session", point: str | None) -> str:
    if point is None:
        return session.checkpoint_id
    if not (point.isascii() and point.isdecimal() and len(point) < 20):
        return point
    if not 1 <= int(point) <= session.head_position:
        raise BadInput(f"The session has no position {point}. Its head is at {session.head_position}.")
    found = client.entries(session.session_id, checkpoint_id=session.checkpoint_id, start_position=int(point), limit=1)
    return next(found).checkpoint_id


def _print(changed: "Session", *, as_json: bool) -> None:
    from wakeline_cli.views import session

    output.show(changed, session.overview, as_json=as_json)
