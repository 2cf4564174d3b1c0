import itertools
import json
import sys
import uuid
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wakeline_cli import terminal
from wakeline_cli.commands.options import JsonOption, text
from wakeline_cli.errors import CliError, ExitCode

if TYPE_CHECKING:
    import wakeline
    from wakeline.history.v1.session_pb2 import Session

app = typer.Typer(help="Read, fork, rewind, delete, export and import transcripts.")

SessionArgument = Annotated[str, typer.Argument(metavar="SESSION", parser=text, help="A session's id.")]
NewId = Annotated[str | None, typer.Option("--id", parser=text, help="The new session's id.")]
Name = Annotated[str | None, typer.Option(parser=text, help="The new session's name.")]
At = Annotated[str | None, typer.Option(parser=text, metavar="POINT", help="A position or a checkpoint's id.")]
Etag = Annotated[str | None, typer.Option(parser=text, help="Refuse if the session no longer has this etag.")]
Setting = Annotated[str | None, typer.Option(parser=text, help="Instead of the source's.")]
Full = Annotated[bool, typer.Option("--full", help="Show long texts whole.")]


@app.command("list")
def list_sessions(
    owner: Annotated[str | None, typer.Option(parser=text, help="Only this user's.")] = None,
    label: Annotated[list[str] | None, typer.Option(parser=text, metavar="KEY=VALUE", help="Only with it.")] = None,
    source: Annotated[str | None, typer.Option(parser=text, help="Only the forks of this session.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000, help="How many to list.")] = 20,
    as_json: JsonOption = False,
) -> None:
    """List the latest sessions."""
    from wakeline.history.v1.service_pb2 import ListSessionsRequest
    from wakeline_cli.connecting import platform_client
    from wakeline_cli.views import page, session

    labels = {key: value for key, _, value in (each.partition("=") for each in label or ())}
    if not all(labels.values()) or len(labels) < len(set(label or ())):
        raise CliError("--label takes KEY=VALUE, once for each key.", ExitCode.BAD_INPUT)
    request = ListSessionsRequest(page_size=limit, owner=owner or "", labels=labels, source_session_id=source or "")
    with platform_client() as client:
        listed = list(itertools.islice(client.sessions(request), limit))
    if as_json:
        page.print_json({"sessions": [page.as_json(each) for each in listed]})
    else:
        session.table(listed)


@app.command()
def show(session_id: SessionArgument, at: At = None, full: Full = False, as_json: JsonOption = False) -> None:
    """Show a session and its transcript."""
    from wakeline_cli.connecting import platform_client
    from wakeline_cli.views import page, session

    with platform_client() as client:
        found = _get(client, session_id)
        entries = client.entries(session_id, checkpoint_id=_checkpoint(client, found, at))
        if as_json:
            page.print_json({"session": page.as_json(found), "entries": [page.as_json(each) for each in entries]})
            return
        session.overview(found)
        for entry in entries:
            session.entry(entry, full=full)


@app.command()
def tail(
    session_id: SessionArgument,
    last: Annotated[int, typer.Option("--last", "-n", min=0, help="How many entries to begin with.")] = 10,
    full: Full = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each change.")] = False,
) -> None:
    """Follow a session as it is written, until it is deleted or you press Ctrl-C."""
    from wakeline_cli.connecting import platform_client
    from wakeline_cli.views import page, session

    with platform_client() as client:
        for change in client.watch(session_id, after_position=max(0, _get(client, session_id).head_position - last)):
            if as_json:
                sys.stdout.write(json.dumps(page.as_json(change)) + "\n")
                sys.stdout.flush()
            elif change.deleted:
                page.heading("The session was deleted.")
            elif change.rewound:
                page.heading(f"The session was rewound to position {change.head_position}.")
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
    as_json: JsonOption = False,
) -> None:
    """Start a new session from this one's head, or from an earlier point."""
    from wakeline.history.v1.service_pb2 import ForkSessionRequest
    from wakeline.history.v1.session_pb2 import SessionSettings
    from wakeline_cli.connecting import platform_client

    with platform_client() as client:
        source = _get(client, session_id)
        request = ForkSessionRequest(
            session_id=uuid.uuid4().hex if new_id is None else new_id,
            source_session_id=session_id,
            checkpoint_id="" if at is None else _checkpoint(client, source, at),
            name=name or "",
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
    to: Annotated[
        str, typer.Option(parser=text, metavar="POINT", help="A position or a checkpoint's id. 0 empties it.")
    ],
    etag: Etag = None,
    as_json: JsonOption = False,
) -> None:
    """Move a session's head back. What it leaves can still be read by checkpoint."""
    from wakeline.history.v1.service_pb2 import RewindSessionRequest
    from wakeline_cli.connecting import platform_client

    with platform_client() as client:
        before = _get(client, session_id)
        request = RewindSessionRequest(session_id=session_id, request_id=uuid.uuid4().hex, etag=etag or "")
        if to == "0":
            request.position = 0
        else:
            request.checkpoint_id = _checkpoint(client, before, to)
        _print(client.history.RewindSession(request).session, as_json=as_json)
    if before.checkpoint_id:
        terminal.progress(f"To undo this, rewind --to {before.checkpoint_id}")


@app.command()
def delete(session_id: SessionArgument, etag: Etag = None, as_json: JsonOption = False) -> None:
    """Delete a session for good. Its forks keep what they inherited."""
    from wakeline.history.v1.service_pb2 import DeleteSessionRequest
    from wakeline_cli.connecting import platform_client
    from wakeline_cli.views import page

    with platform_client() as client:
        deleted = client.history.DeleteSession(DeleteSessionRequest(session_id=session_id, etag=etag or ""))
    if as_json:
        page.print_json(page.as_json(deleted))
    else:
        terminal.progress(f"Deleted {session_id}.")


@app.command()
def export(
    session_id: SessionArgument,
    at: At = None,
    _as_json: Annotated[bool, typer.Option("--json", hidden=True)] = True,
) -> None:
    """Print a session as JSON Lines, which `import` reads."""
    from wakeline_cli.connecting import platform_client
    from wakeline_cli.transcripts import exporting

    with platform_client() as client:
        found = _get(client, session_id)
        sys.stdout.writelines(exporting.lines(client, found, _checkpoint(client, found, at)))


@app.command("import")
def import_session(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The file, or - for standard input.")],
    new_id: NewId = None,
    name: Name = None,
    owner: Annotated[str | None, typer.Option(parser=text, help="Instead of the file's owner, or you.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Store an exported session, or a list of Chat Completions messages."""
    from wakeline.history.v1.service_pb2 import CreateSessionRequest
    from wakeline_cli.connecting import platform_client
    from wakeline_cli.transcripts import importing

    with sys.stdin.buffer if str(file) == "-" else file.open("rb") as content:
        transcript = importing.read(content)
    header = transcript.header or CreateSessionRequest(session_id=uuid.uuid4().hex)
    header.MergeFrom(CreateSessionRequest(session_id=new_id or "", name=name or "", owner=owner or ""))
    with platform_client(create=True) as client:
        importing.store(client, header, transcript.entries)
        _print(_get(client, header.session_id), as_json=as_json)


def _get(client: "wakeline.Client", session_id: str) -> "Session":
    import wakeline
    from wakeline.history.v1.service_pb2 import GetSessionRequest
    from wakeline_cli.invocation import invocation

    try:
        return client.history.GetSession(GetSessionRequest(session_id=session_id)).session
    except wakeline.NotFound:
        message = f"No session has the id {session_id}. See: {invocation()} sessions list"
        raise CliError(message, ExitCode.NOT_FOUND) from None


def _checkpoint(client: "wakeline.Client", session: "Session", point: str | None) -> str:
    if point is None:
        return session.checkpoint_id
    if not (point.isascii() and point.isdecimal() and len(point) < 20):
        return point
    if not 1 <= int(point) <= session.head_position:
        message = f"The session has no position {point}. Its head is at {session.head_position}."
        raise CliError(message, ExitCode.BAD_INPUT)
    found = client.entries(session.session_id, checkpoint_id=session.checkpoint_id, start_position=int(point), limit=1)
    return next(found).checkpoint_id


def _print(changed: "Session", *, as_json: bool) -> None:
    from wakeline_cli.views import page, session

    if as_json:
        page.print_json(page.as_json(changed))
    else:
        session.overview(changed)
