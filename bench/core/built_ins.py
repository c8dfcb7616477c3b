"""Classes by name, each imported on first use. So a mistyped name is reported before torch has been loaded."""

from collections.abc import Iterator, Mapping
from pkgutil import resolve_name
from typing import Any


class BuiltIns(Mapping[str, Any]):
    def __init__(self, package: str, places: dict[str, str]) -> None:
        """Each place is module:Class, within the package."""
        self._package, self._places = package, places

    def __getitem__(self, name: str) -> Any:
        return resolve_name(f"{self._package}.{self._places[name]}")

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)
