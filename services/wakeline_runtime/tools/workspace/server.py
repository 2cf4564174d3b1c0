"""The workspace tool server: lists the file and command tools, validates a call's arguments and runs the tool."""

import asyncio
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError

from wakeline._ids_and_utf8 import cut, encodable
from wakeline_chassis.source_files.display import printable
from wakeline_runtime.cancellation_shield import run_in_thread
from wakeline_runtime.config.agents_schema import RUN_COMMAND, Confinement
from wakeline_runtime.errors import TurnFailed
from wakeline_runtime.isolation.safe_filesystem import closing, open_folder
from wakeline_runtime.tools.interface import ToolResult, ToolSpec
from wakeline_runtime.tools.workspace.arguments import (
    Arguments,
    EditFile,
    ListFiles,
    RunCommand,
    SearchFiles,
    ViewFile,
    WriteFile,
)
from wakeline_runtime.tools.workspace.editing import edit_file, write_file
from wakeline_runtime.tools.workspace.result_formatting import ToolError, trace
from wakeline_runtime.tools.workspace.run_command import Run, changed_paths, run_command, snapshot
from wakeline_runtime.tools.workspace.safe_paths import Tree
from wakeline_runtime.tools.workspace.searching import search_files
from wakeline_runtime.tools.workspace.viewing import list_files, view_file

T = TypeVar("T")
A = TypeVar("A", bound=Arguments)

_FILE_SECONDS = 20
_MAX_NAMED_CHANGES = 20
_MAX_NAMED_PROBLEMS = 5


class _FileTool(NamedTuple):
    arguments: type[Arguments]
    work: Callable[[Tree, Any], ToolResult]
    is_idempotent: bool
    is_read_only: bool = False


_FILE_TOOLS = {
    "view_file": _FileTool(ViewFile, view_file, is_idempotent=True, is_read_only=True),
    "list_files": _FileTool(ListFiles, list_files, is_idempotent=True, is_read_only=True),
    "search_files": _FileTool(SearchFiles, search_files, is_idempotent=True, is_read_only=True),
    # Not idempotent: if the new text contains the old text, a retry would edit the file again.
    "edit_file": _FileTool(EditFile, edit_file, is_idempotent=False),
    "write_file": _FileTool(WriteFile, write_file, is_idempotent=True),
}


class WorkspaceTools:
    """Serves the tools of one workspace. `root` must contain no symlink; `run` must merge stderr into stdout."""

    def __init__(self, root: Path, run: Run | None, confinement: Confinement) -> None:
        self._root = root
        self._run = run
        self._confinement = confinement
        # Serializes changes. Concurrent edits could overwrite each other, or be attributed to a running command.
        self._write_lock = asyncio.Lock()

    async def specs(self) -> Sequence[ToolSpec]:
        specs = [
            _spec(name, tool.arguments, is_idempotent=tool.is_idempotent, is_read_only=tool.is_read_only)
            for name, tool in _FILE_TOOLS.items()
        ]
        if self._run:
            limits = self._confinement
            note = f" It is ended after {limits.command_seconds:g} seconds, or {limits.output_bytes:,} bytes of output."
            note += "" if limits.network else " Do not count on a network."
            specs.append(_spec(RUN_COMMAND, RunCommand, note, is_idempotent=False))
        return specs

    async def call(self, name: str, arguments: Mapping[str, Any], call_id: str = "") -> ToolResult:
        try:
            if name == RUN_COMMAND and self._run:
                return await self._command(self._run, _parse(RunCommand, arguments))
            if name not in _FILE_TOOLS:
                raise ToolError(f"There is no tool {name[:100]!r}.")
            return await self._file_tool(_FILE_TOOLS[name], arguments)
        except ToolError as error:
            return ToolResult(encodable(str(error)), failed=True)

    async def _file_tool(self, tool: _FileTool, arguments: Mapping[str, Any]) -> ToolResult:
        call = _parse(tool.arguments, arguments)
        try:
            if tool.is_read_only:
                return await self._in_tree(lambda tree: tool.work(tree, call))
            async with self._write_lock:
                return await self._in_tree(lambda tree: tool.work(tree, call))
        except FileNotFoundError:
            raise ToolError("There is no such file or folder. Use list_files to find it.") from None
        except OSError as error:
            raise ToolError(f"The path cannot be used: {error.strerror}.") from None

    async def _command(self, run: Run, call: RunCommand) -> ToolResult:
        async with self._write_lock:
            before = await self._in_tree(snapshot)
            outcome = await run_command(run, self._confinement, call)
            after = await self._in_tree(snapshot)
        changed = await asyncio.to_thread(changed_paths, before, after)
        notes = [outcome.status]
        if changed:
            named = ", ".join(cut(printable(path), 200) for path in changed[:_MAX_NAMED_CHANGES])
            others = len(changed) - _MAX_NAMED_CHANGES
            notes.append(f"Changed: {named}" + (f" and {others:,} more" if others > 0 else ""))
        if before.is_partial or after.is_partial:
            notes.append("Not every file could be checked for changes.")
        text = "\n".join([outcome.output or "[No output.]", *(f"[{note}]" for note in notes)])
        return ToolResult(text, outcome.failed, trace("run", call.command, changed=changed))

    async def _in_tree(self, work: Callable[[Tree], T]) -> T:
        def opened(is_cancelled: threading.Event) -> T:
            try:
                top = open_folder(self._root)
            except (FileNotFoundError, NotADirectoryError):
                raise TurnFailed("WORKSPACE_LOST", "The workspace is gone, or a link has taken its place.") from None
            with closing(top):
                return work(Tree(self._root, top, is_cancelled, _FILE_SECONDS))

        return await run_in_thread(opened)


def _parse(model: type[A], arguments: Mapping[str, Any]) -> A:
    try:
        return model.model_validate(dict(arguments))
    except ValidationError as error:
        problems = [
            f"{'.'.join(map(str, problem['loc']))[:100]}: {problem['msg'].removeprefix('Value error, ')}."
            for problem in error.errors()[:_MAX_NAMED_PROBLEMS]
        ]
    raise ToolError(f"The tool was not run. {' '.join(problems)} It takes: {', '.join(model.model_fields)}.")


def _spec(
    name: str, model: type[Arguments], note: str = "", *, is_idempotent: bool, is_read_only: bool = False
) -> ToolSpec:
    """Builds a tool definition from its argument model. Removes `anyOf`, which small models and gateways mishandle."""
    schema = model.model_json_schema()
    for field in schema["properties"].values():
        field.update(field.pop("anyOf", [{}])[0])
        del field["title"]
        field.pop("maxLength", None)
        if field.get("default") in (None, ""):
            field.pop("default", None)
    del schema["title"]
    return ToolSpec(name, " ".join(schema.pop("description").split()) + note, schema, is_idempotent, is_read_only)
