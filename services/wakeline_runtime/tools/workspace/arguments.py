"""The argument models of the workspace tools. Each class docstring is sent to the model as the tool's description."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from wakeline._ids_and_utf8 import encodable

MAX_EDITED_BYTES = 8 * 2**20
# Linux limits one command argument to 128 KiB, and a tool trace's target is limited to 64 KiB.
_MAX_COMMAND_BYTES = 2**16


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not hold NUL")
    return text


def _fits_a_command_line(text: str) -> str:
    if len(text.encode()) > _MAX_COMMAND_BYTES:
        raise ValueError(f"passes {_MAX_COMMAND_BYTES:,} bytes; write it to a file and run that")
    return text


_Encodable = BeforeValidator(lambda value: encodable(value) if isinstance(value, str) else value)
_Short = Annotated[str, Field(max_length=1024), AfterValidator(_without_nul), _Encodable]
_Content = Annotated[str, Field(max_length=MAX_EDITED_BYTES), _Encodable]
_FILE = "Relative to the workspace, such as src/app.py."
_GLOB = "Only files that match, as in .gitignore: `*.py` at any depth, or `src/**/test_*.{ts,tsx}` from `path`."
_IGNORED = "Also what .gitignore excludes."
_OFFSET = "How many results to skip, to get the next page."


class Arguments(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _null_means_omitted(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in given.items() if value is not None}


class ViewFile(Arguments):
    """Shows a text file of the workspace. Each line comes after its number and a tab, which are not part of the file.
    A long file comes in pages, and the result says where the next begins. To find something in a large file, use
    search_files first, then view the lines around it."""

    path: _Short = Field(description=_FILE)
    start_line: int = Field(1, ge=1, description="The first line to show, counted from 1.")
    line_count: int = Field(500, ge=1, description="The most lines to show.")


class ListFiles(Arguments):
    """Lists the workspace's files and folders, sorted by path. Use it to learn a project's layout, or with `glob` to
    find files by name. A folder ends in `/`. It leaves out .git, and what .gitignore excludes."""

    path: _Short = Field(".", description="The folder to list, relative to the workspace.")
    glob: _Short = Field("", description=_GLOB)
    depth: int | None = Field(None, ge=1, description="Levels to list. The default is 2, or all with `glob`.")
    include_ignored: bool = Field(False, description=_IGNORED)
    offset: int = Field(0, ge=0, description=_OFFSET)


class SearchFiles(Arguments):
    """Searches the workspace's text files, and gives each matching line as `path:number:text`. Use it to find
    definitions, callers and tests before you read or change code. It leaves out .git, and what .gitignore excludes."""

    pattern: _Short = Field(
        min_length=1, description="A regular expression for one line, in RE2 syntax: no lookaround or backreferences."
    )
    path: _Short = Field(".", description="The folder or file to search, relative to the workspace.")
    glob: _Short = Field("", description=_GLOB)
    literal: bool = Field(False, description="Take the pattern as plain text.")
    ignore_case: bool = False
    context_lines: int = Field(0, ge=0, le=10, description="Lines to show before and after each match.")
    include_ignored: bool = Field(False, description=_IGNORED)
    offset: int = Field(0, ge=0, description=_OFFSET)


class EditFile(Arguments):
    """Replaces exact text in a file, and shows the result. View the file first, and copy `old_text` with its
    indentation and without line numbers. It must occur exactly once, so include enough of the lines around it, or set
    `replace_all`. The file keeps its line endings. To create a file, use write_file."""

    path: _Short = Field(description=_FILE)
    old_text: _Content = Field(min_length=1, description="The text to replace.")
    new_text: _Content = Field(description="What takes its place. Empty deletes it.")
    replace_all: bool = Field(False, description="Replace every occurrence.")


class WriteFile(Arguments):
    """Creates a file and any missing folders, or replaces a file's whole content. To change part of a file, use
    edit_file."""

    path: _Short = Field(description=_FILE)
    content: _Content = Field(description="The whole file.")


class RunCommand(Arguments):
    """Runs a shell command in the workspace, and gives its output, its exit code and the files that it changed. Use it
    to build, test and lint, and prefer the file tools for reading, searching and editing. Each call is a new shell
    with no input and no terminal: `cd` and variables do not carry over, and background processes end with the call.
    Long output keeps its start and end, so filter it, or send it to a file and search that."""

    command: Annotated[
        str, Field(min_length=1), AfterValidator(_without_nul), AfterValidator(_fits_a_command_line), _Encodable
    ] = Field(description="For bash, or sh where there is no bash.")
    timeout_seconds: float | None = Field(None, gt=0, description="Ends it sooner than the limit would.")
