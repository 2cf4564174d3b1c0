"""Reads a cases file: a JSON list of commits, each with the fault that it is known to have introduced."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, TypeAdapter, ValidationError, model_validator

from wakeline_cli.text_files import BadFile, read_text
from wakeline_cli.transcripts.json_file import BadLine, values


class Case(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)

    # A folder relative to the cases file, or `owner/name` on GitHub.
    repository: str = Field(min_length=1)
    # The change from this commit's first parent is reviewed.
    commit: str = Field(min_length=1)
    # The file and the first and last line of the fault, in the commit. A commit with no known fault has neither.
    path: str = ""
    lines: tuple[PositiveInt, PositiveInt] | None = None
    # The file in which the fault shows outside the diff, such as that of a broken caller.
    seen_in: str = ""
    # A description, with which findings are compared.
    fault: str = ""
    # Only for the reader of the report.
    fixed_by: str = ""

    @model_validator(mode="after")
    def _locates_the_fault(self) -> Self:
        if bool(self.path) != bool(self.lines):
            raise ValueError("give both path and lines, or neither")
        if self.lines and self.lines[0] > self.lines[1]:
            raise ValueError("lines must be the first line and then the last")
        return self


def read_cases(file: Path) -> list[Case]:
    try:
        documents = [value for _, value in values(read_text(file))]
    except BadLine as error:
        raise BadFile(file, error.fault, line=error.line) from None
    listed = [case for each in documents for case in (each if isinstance(each, list) else [each])]
    if not listed:
        raise BadFile(file, "The file has no cases.")
    try:
        return TypeAdapter(list[Case]).validate_python(listed)
    except ValidationError as error:
        problem = error.errors()[0]
        index, *keys = problem["loc"]
        place = f"Case {int(index) + 1}{f', {keys[0]}' if keys else ''}"
        raise BadFile(file, f"{place}: {problem['msg'].removeprefix('Value error, ')}.") from None
