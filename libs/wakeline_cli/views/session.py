"""Prints sessions and their transcript entries."""

from wakeline.history.v1.entry_pb2 import Entry, EntryKind, Part
from wakeline.history.v1.session_pb2 import Session
from wakeline_cli import terminal
from wakeline_cli.views import listing, output
from wakeline_cli.views.table import one_line
from wakeline_wording import figures

_SHOWN_CHARACTERS = 2000

SESSIONS: listing.Columns = {
    "SESSION": lambda each: each.session_id,
    "UPDATED": lambda each: figures.timestamp(each.update_time),
    "OWNER": lambda each: each.owner,
    "ENTRIES": lambda each: f"{each.preview.entry_count:,}",
    "NAME": lambda each: _title(each),
}
HEADS: listing.Columns = {
    "CHECKPOINT": lambda each: each.checkpoint_id,
    "REWOUND": lambda each: figures.timestamp(each.rewind_time),
    "BY": lambda each: each.rewound_by,
    "ENTRIES": lambda each: f"{each.preview.entry_count:,}",
    "LAST PROMPT": lambda each: one_line(each.preview.text) + "…" * each.preview.truncated,
}


def overview(session: Session) -> None:
    facts = {
        "Name": _title(session),
        "Owner": session.owner,
        "Created by": session.created_by,
        "Fork of": session.source_session_id,
        "Workspace": session.settings.workspace,
        "Provider": session.settings.provider_profile,
        "Model": session.settings.model,
        "Effort": session.settings.effort,
        "Labels": ", ".join(f"{key}={value}" for key, value in sorted(session.labels.items())),
        "Entries": f"{session.preview.entry_count:,}",
        "Head": session.checkpoint_id,
        "Etag": session.etag,
        "Updated": figures.timestamp(session.update_time),
    }
    output.fields(f"Session {session.session_id}", facts)


def entry(shown: Entry, *, full: bool) -> None:
    call = shown.tool_call
    about = f" {call.name or call.call_id}{' (failed)' * call.failed}" if shown.HasField("tool_call") else ""
    about += f" from {shown.written_by}" if shown.written_by else ""
    title = one_line(f"{shown.position} {figures.enum_label(EntryKind, shown.kind)}{about}")
    terminal.stdout.print("\n", (title, "bold"), (f"  {shown.checkpoint_id}", "dim"))
    for part in shown.parts:
        text = _text(part)
        if text:
            output.line(text if full else text[:_SHOWN_CHARACTERS])
        if not full and len(text) > _SHOWN_CHARACTERS:
            output.line(f"[{len(text) - _SHOWN_CHARACTERS:,} more characters. See them with --full.]", style="dim")


def _text(part: Part) -> str:
    if part.HasField("media"):
        return f"[{part.media.media_type or 'image'}: {part.media.url or figures.plural(len(part.media.data), 'byte')}]"
    did = [f"[{activity.action} {activity.target}]" for activity in part.trace.activities]
    changed = [f"[changed {path}]" for path in part.trace.changed_paths]
    return part.text or part.json or "\n".join(did + changed)


def _title(session: Session) -> str:
    return " ".join(session.title.split()) or session.automatic_name
