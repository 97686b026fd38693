"""The checks' results, as text that is safe to paste in public."""

import contextlib
import getpass
import logging
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

Status = Literal["passed", "failed", "skipped"]

# The folders of an absolute path. A folder's name is taken to be four words at most, so that prose is left alone.
FOLDERS = re.compile(r'(?:\b[A-Za-z]:|(?<![\w.:/\\])~?)[\\/]+(?:[^\\/\s":]+(?: [^\\/\s":]+){0,3}[\\/]+)+')


class Outcome(NamedTuple):
    status: Status
    text: str


class SkippedError(Exception):
    """A check cannot run here. The message says why."""


def verdict(is_good: bool, found: str, advice: str) -> Outcome:
    return Outcome("passed", found) if is_good else Outcome("failed", f"{found} {advice}")


def anonymous(text: str) -> str:
    """`text` with each path cut to its last name, and without the home folder or the user's name."""
    names = []
    with contextlib.suppress(RuntimeError):  # a container's user may have neither a home nor a name
        if (home := Path.home()).name:
            text = re.sub(rf"{re.escape(str(home))}(?!\w)", "~/…", text, flags=re.IGNORECASE)
            names.append(home.name)
    with contextlib.suppress(OSError, KeyError, ImportError):
        names.append(getpass.getuser())
    text = FOLDERS.sub("…/", text)
    for name in names:
        text = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", "…", text, flags=re.IGNORECASE)
    return text


@dataclass
class Report:
    facts: Mapping[str, str]  # about the machine
    outcomes: dict[str, Outcome] = field(default_factory=dict)

    def run(self, name: str, check: Callable[[], Outcome]) -> None:
        """A check that raises has failed, and the others still run. The host's Cancel is not an Exception."""
        start = time.monotonic()
        try:
            status, text = check()
            self.outcomes[name] = Outcome(status, f"{text} ({time.monotonic() - start:.0f} s)")
        except SkippedError as reason:
            self.outcomes[name] = Outcome("skipped", str(reason))
        except Exception as error:
            logging.exception("Check Setup: %s failed", name)
            self.outcomes[name] = Outcome("failed", anonymous(f"{type(error).__name__}: {error}".strip()))

    def named(self, status: Status) -> list[str]:
        return [name for name, outcome in self.outcomes.items() if outcome.status == status]

    def __str__(self) -> str:
        failed, skipped = self.named("failed"), self.named("skipped")
        counts = f"{len(self.named('passed'))} passed, {len(failed)} failed, {len(skipped)} skipped."
        if failed:
            summary = f"Something is wrong with: {', '.join(failed)}."
        else:
            summary = "Nothing failed, but the skipped checks prove nothing." if skipped else "Everything works."
        return "\n".join(
            [
                f"World in World, Check Setup: {counts}",
                summary,
                "",
                *(f"{status.upper():8}{name}: {text}" for name, (status, text) in self.outcomes.items()),
                "",
                *(f"{name}: {value}" for name, value in self.facts.items()),
                "",
                "Nothing was sent anywhere. To report a bug, paste all of this text.",
            ]
        )
