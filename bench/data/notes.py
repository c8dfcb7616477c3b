"""Notes that tell the user what was read from a file, and what was changed."""

from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass
class Notes:
    lines: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # those lines that can change what a result means
    split_fault: str = ""  # why the split that the file holds cannot be used

    def add(self, text: str) -> None:
        self.lines.append(text)

    def warn(self, text: str) -> None:
        self.lines.append(text)
        self.warnings.append(text)

    def reject_split(self, fault: str) -> None:
        self.split_fault = fault
        self.warn(f"Its own split cannot be used: {fault}.")


def listed(names: Iterable[str], most: int = 12) -> str:
    """The names with commas between them, cut off after `most`."""
    every = list(names)
    more = f" and {len(every) - most:,} more" if len(every) > most else ""
    return (", ".join(every[:most]) or "nothing") + more
