"""The result of one doctor check, and how it is printed."""

from dataclasses import dataclass
from typing import Literal, Self

from wakeline_cli import terminal
from wakeline_cli.views.table import one_line

_STYLES = {"ok": "green", "warning": "yellow", "failed": "bold red"}
_STATUS_WIDTH = 9
_NAME_WIDTH = 18


@dataclass(frozen=True, slots=True)
class Finding:
    name: str
    status: Literal["ok", "warning", "failed"]
    detail: str
    fix: str = ""

    @classmethod
    def ok(cls, name: str, detail: str) -> Self:
        return cls(name, "ok", detail)

    @classmethod
    def warning(cls, name: str, detail: str, fix: str) -> Self:
        """Reports a problem that affects only some features."""
        return cls(name, "warning", detail, fix)

    @classmethod
    def failed(cls, name: str, detail: str, fix: str) -> Self:
        return cls(name, "failed", detail, fix)

    def to_json(self) -> dict[str, str]:
        # Scripts read the fix under the key "mend".
        return {"name": self.name, "status": self.status, "detail": self.detail, "mend": self.fix}

    def show(self) -> None:
        status = (self.status.ljust(_STATUS_WIDTH), _STYLES[self.status])
        terminal.stdout.print(status, (f"{self.name} ".ljust(_NAME_WIDTH), "bold"), one_line(self.detail))
        if self.fix:
            terminal.stdout.print(" " * (_STATUS_WIDTH + _NAME_WIDTH), self.fix)
