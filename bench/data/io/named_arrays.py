"""The arrays of a file of any format, and the table of the names that each role (edges, labels, …) goes by."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bench.core.errors import InputError
from bench.data.notes import Notes, listed

PARTS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation", "dev", "development"),
    "test": ("test", "testing"),
}
_PART_FORMS = (
    "{}_masks", "{}_mask", "mask_{}", "is_{}", "idx_{}", "index_{}", "{}_idx", "{}_index", "{}_indices", "{}_ids",
    "{}_id", "{}_nodes", "{}_set", "{}",
)  # fmt: skip
NAMES = {
    "edges": (
        "edge_index", "edges", "adj", "edge", "edge_list", "adjacency", "adj_matrix", "adjacency_matrix", "matrix",
        "network", "net", "graph", "a", "w", "modified_adj", "perturbed_adj", "attacked_adj",
    ),
    "labels": (
        "labels", "y", "label", "node_labels", "node_label", "class", "classes", "target", "targets", "gnd", "gt",
        "group", "community", "club", "category", "value",
    ),
    "features": (
        "features", "x", "feature", "node_features", "node_feat", "node_feats", "node_attr", "attr", "attrs",
        "attr_matrix", "attributes", "feat", "feats", "fea",
    ),
    "weights": ("edge_weight", "edge_weights"),
    "ids": ("node_names", "node_ids"),
    "class names": ("class_names",),
    "split": ("split", "splits", "partition"),
    "flips": ("flips", "flipped", "flipped_pairs", "flipped_edges", "edge_flips", "perturbations"),
    "targets": ("attacked_test_nodes", "attacked_nodes", "target_nodes", "idx_target", "idx_targets"),
    **{part: tuple(form.format(word) for form in _PART_FORMS for word in words) for part, words in PARTS.items()},
}  # fmt: skip
_OPTIONS = {"edges": "--edge-key", "labels": "--label-column", "features": "--feature-columns"}


def normalised_name(name: str) -> str:
    """A name without its letter case and punctuation."""
    return re.sub(r"[\s_#.*-]", "", unicodedata.normalize("NFKC", name)).casefold()


_ROLES = {normalised_name(name): role for role, names in NAMES.items() for name in names}


def role_of(name: str) -> str | None:
    if name.startswith("__") and name.endswith("__"):  # a library's own entry, such as __class__
        return None
    return _ROLES.get(normalised_name(name))


class PickleRefused(InputError):
    """The file or key is a pickle. It is never loaded, since loading could run any code."""


@dataclass(frozen=True)
class LazyArray:
    """An array whose shape is known before it is loaded, so that one that is too large can be refused unread."""

    shape: tuple[int, ...]
    load: Callable[[], Any]

    @classmethod
    def of(cls, value: Any) -> "LazyArray":
        shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
        return cls(tuple(shape), lambda: value)


class NamedArrays:
    """Finds arrays by their role, and remembers which were used.

    Where two keys fit a role, one of the format's `standard_keys` is preferred.
    """

    def __init__(self, stored: Mapping[str, LazyArray], standard_keys: Sequence[str] = ()) -> None:
        self.stored = dict(stored)
        self._standard_keys = standard_keys
        self._taken: set[str] = set()

    def named(self, name: str) -> str | None:
        """The key that a user means by this name."""
        if name in self.stored:
            return name
        return next((key for key in self.stored if normalised_name(key) == normalised_name(name)), None)

    def keys_for(self, role: str) -> list[str]:
        """All keys that fit this role, in the order of NAMES."""
        order = [normalised_name(name) for name in NAMES[role]]
        return sorted(
            (key for key in self.stored if role_of(key) == role), key=lambda key: order.index(normalised_name(key))
        )

    def find(self, role: str) -> str | None:
        """The key for this role, if there is one. Where two could be meant, the user has to choose."""
        keys = self.keys_for(role)
        standard = [key for name in self._standard_keys for key in keys if key.lower() == name]
        if standard:
            return standard[0]
        keys = [key for key in keys if self.stored[key].shape] or keys  # a single value is a tag or a setting
        if len(keys) > 1 and role in _OPTIONS:
            raise InputError(
                f"both {keys[0]!r} and {keys[1]!r} could be the {role}; it has {self}. Choose with {_OPTIONS[role]}."
            )
        return keys[0] if keys else None

    def require(self, role: str) -> str:
        if (key := self.find(role)) is None:
            raise InputError(
                f"expected the keys of a graph, but none names its {role} ({', '.join(NAMES[role][:3])}, …); it has "
                f"{self}. Choose with {_OPTIONS[role]}, or give the folder if the graph is spread over several files."
            )
        return key

    def take(self, key: str | None) -> Any:
        if key is None:
            return None
        value = self.stored[key].load()
        self._taken.add(key)
        return value

    def unused(self) -> list[str]:
        return [key for key in self.stored if key not in self._taken]

    def warn_of_unused(self, notes: Notes) -> None:
        if keys := self.unused():
            options = dict.fromkeys(_OPTIONS[role] for key in keys if (role := role_of(key)) in _OPTIONS)
            notes.warn(f"Not used: {self._described(keys)}." + (f" Choose with {listed(options)}." if options else ""))

    def _described(self, keys: Iterable[str]) -> str:
        return listed(f"{key!r} {list(self.stored[key].shape) or ''}".strip() for key in keys)

    def __str__(self) -> str:
        return self._described(self.stored)
