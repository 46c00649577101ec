"""What comes back from mvbox: the result object of docs/result.md, or an error."""
from __future__ import annotations

import base64
import re
from dataclasses import dataclass, field
from typing import Any


class Error(Exception):
    """mvbox could not do what it was asked. A program that fails gives a Result instead."""

    def __init__(self, message: str, code: str = "host", result: Result | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.retryable = code == "busy"
        self.result = result


@dataclass(frozen=True)
class Origin:
    """Where a finding's host or path stands in an input. The fields that quote the input may be
    private, and may steer a model, so they are in no repr."""
    input: str
    line: int
    excerpt: str | None = field(repr=False)
    cell: dict[str, Any] | None = field(repr=False)  # row, column and reference
    member: str | None = field(repr=False)  # of an archive

    @classmethod
    def from_json(cls, raw: dict[str, Any]) -> Origin:
        return cls(raw["input"], raw["line"], raw.get("excerpt"), raw.get("cell"),
                   raw.get("member"))


@dataclass(frozen=True)
class Finding:
    rule: str
    severity: str
    source: str
    detail: str
    subject: str | None = None  # the host or path that it names
    origin: Origin | None = None
    setup: bool = False  # the setup caused it, and not the task

    @classmethod
    def from_json(cls, raw: dict[str, Any]) -> Finding:
        origin = Origin.from_json(raw["origin"]) if raw.get("origin") else None
        return cls(raw["rule"], raw["severity"], raw["source"], raw["detail"], raw.get("subject"),
                   origin, raw.get("setup", False))


@dataclass(frozen=True)
class Result:
    id: str | None
    status: str
    exit_code: int | None
    verdict: str
    findings: list[Finding]
    stdout: str
    stderr: str
    raw: dict[str, Any] = field(repr=False)  # the whole result object

    @classmethod
    def from_json(cls, raw: dict[str, Any]) -> Result:
        findings = [Finding.from_json(each) for each in raw["findings"]]
        return cls(raw["id"], raw["status"], raw["exit_code"], raw["verdict"], findings,
                   raw.get("stdout", ""), raw.get("stderr", ""), raw)

    @property
    def host_verdict(self) -> str:
        """The verdict from the host's evidence alone, which holds whatever the guest did."""
        return str(self.raw.get("host_verdict", "incomplete"))

    @property
    def ok(self) -> bool:
        """Whether the program exited with 0. This says nothing about its verdict."""
        return self.exit_code == 0

    @property
    def stdout_bytes(self) -> bytes:
        exact = self.raw.get("stdout_base64")
        return base64.b64decode(exact) if exact else self.stdout.encode()

    @property
    def results(self) -> list[dict[str, str]]:
        """A cell's values and figures, each with its forms."""
        return list(self.raw.get("results", []))

    @property
    def text(self) -> str | None:
        """The text of the last value that a cell showed, or None."""
        values = [each["text"] for each in self.results if "png" not in each]
        return values[-1] if values else None

    @property
    def exception(self) -> dict[str, str] | None:
        """The name, value and traceback of what a cell raised."""
        return self.raw.get("exception")

    @property
    def files(self) -> list[str]:
        """The paths of the files that were returned."""
        return [each["path"] for each in self.raw.get("files", [])]

    @property
    def refused_files(self) -> dict[str, str]:
        """The paths of those that were not, each with its reason."""
        return {each["path"]: each["reason"] for each in self.raw.get("refused_files", [])}

    def summary(self, limit: int = 4000) -> str:
        """A short text for a model, with the start and end of the output in about `limit`
        characters. The output is quoted, so that no line of it can pass for one of mvbox's."""
        pieces = [self.stdout, self.stderr, *(each["text"] for each in self.results)]
        quoted = "\n".join(f"> {line}" for piece in pieces for line in piece.splitlines())
        if len(quoted) > limit:
            half = max(limit // 2, 1)
            quoted = (f"{quoted[:half]}\nmvbox: {len(quoted) - 2 * half} characters left out\n"
                      f"> {quoted[-half:]}")
        ending = f"exit code {self.exit_code}" if self.status == "exited" else self.status
        notes = [f"{ending}, verdict {self.verdict}",
                 *(" ".join(finding.detail.split())[:200] for finding in self.findings[:10])]
        text = "\n".join(filter(None, [quoted, *(f"mvbox: {note}" for note in notes)]))
        # A terminal would obey these, and they could erase the marks that quote the output.
        return re.sub(r"[\0-\x08\x0b-\x1f\x7f-\x9f]", lambda it: f"\\x{ord(it[0]):02x}", text)

    def __str__(self) -> str:
        return self.summary()
