"""Tuned values as data. They belong to the exact task that they were chosen on."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from bench.core.errors import InputError, reading, unknown
from bench.core.graph import Attacked, Graph, Split
from bench.core.hashing import digest
from bench.core.output import OutputFolder
from bench.core.paths import TUNED
from bench.methods.method import Method
from bench.methods.model import Model

FORMAT = 2  # format 1 lacks an entry's version, its origin and the hashes of its graph and split
# The words of a result's `params_source`.
JOINTLY, ONE_SETTING = "jointly for the", "as for"
Entry = dict[str, Any]  # of tuned.json, with the keys of _Entry
_HASH = "^[0-9a-f]{24}$"


class _Entry(BaseModel):
    """People edit tuned.json by hand, so a key that is not known is taken for a typo."""

    model_config = ConfigDict(extra="forbid")

    model: str
    dataset: str
    split: str
    attack: str
    rate: float
    task: str = Field(pattern=_HASH)
    graph_digest: str | None = None
    split_digest: str | None = None
    version: int = 1  # of a built-in model
    code: str | None = Field(default=None, pattern=_HASH)  # of a user's model
    origin: str | None = None  # its file or module, and its class
    trials: int  # those that ran
    # These four are absent after a plain search.
    fixed: list[str] = []  # the parameters that were set, and so not searched
    space: dict[str, str] = {}  # the ranges that --space replaced
    joint: Literal["mean", "worst"] | None = None
    over: list[str] = []  # the attacks and rates that a joint search was scored on
    default_val_accuracy: float | None = None
    val_accuracy: float | None = None
    params: dict[str, Any]


class _File(BaseModel):
    format: int
    entries: list[_Entry]


def task_digest(model: Method[Model], graph: Graph, attacked: Attacked) -> str:
    """A hash of all that the model sees while it is tuned, which leaves out the test labels."""
    split = attacked.split
    seen = attacked.digest if attacked.reaches(model.instance.uses_edges) else attacked.split_digest
    if attacked.threat_model.inductive:  # earlier releases let the test nodes reach the choice
        seen = digest(seen, "validated without the test nodes")
    return digest(graph.features_digest, seen, graph.labels[split.train], graph.labels[split.val])


def task_under_attack(model: Method[Model], graph: Graph, clean: Attacked, attack: str, rate: float) -> str:
    """The same for a search in which each trial's own model is attacked, so that there is no one attacked graph."""
    return digest(task_digest(model, graph, clean), attack + clean.threat_model.suffix, rate)


def graph_digest(graph: Graph) -> str:
    return digest(graph.adjacency, graph.features_digest)


def split_digest(split: Split) -> str:
    """Of the nodes that a choice is made on."""
    return digest(split.train, split.val)


def identity_of(model: Method[Model]) -> Entry:
    """The keys of an entry that say which model it was tuned for, and which version of it."""
    if not model.own_code:
        return {"version": model.version}
    return {"code": model.nameless_code, "origin": f"{model.origin}:{type(model.instance).__name__}"}


@dataclass(frozen=True)
class Tuned:
    """Values for a model's parameters, and where they come from. `Tuned()` leaves the defaults."""

    values: dict[str, Any] = field(default_factory=dict)
    entry: Entry = field(default_factory=dict)
    is_shipped: bool = False
    is_stale: bool = False  # whether they were tuned on another version of the model
    named_rate: float | None = None  # if --params named the place where they were tuned

    @property
    def source(self) -> str:
        """In words, for the column `params_source`."""
        if not (entry := self.entry):
            return "default"
        text = "tuned on other code" if self.is_stale else "tuned, shipped" if self.is_shipped else "tuned here"
        if "joint" in entry:
            text += f", {JOINTLY} {entry['joint']}"
        if self.named_rate is not None:
            text += f", {ONE_SETTING} {entry['dataset']} at {100 * self.named_rate:g}%, split {entry['split']}"
        return f"{text} ({entry['trials']} trials)"


class TunedValues:
    def __init__(self, out: Path) -> None:
        self._path = out / "tuned.json"
        self._here, self._shipped = _read(self._path), _read(TUNED)

    def matching(self, model: Method[Model], is_wanted: Callable[[Entry], bool]) -> list[Tuned]:
        """The model's wanted entries, the output folder's before the package's.

        An entry is a user's model's if it has the same code, under any name, or comes from the same file and class.
        """
        found, own = [], identity_of(model)
        for is_shipped, entries in ((False, self._here), (True, self._shipped)):
            wanted = [entry for entry in entries.values() if is_wanted(entry)]
            if model.own_code:
                same_code = [entry for entry in wanted if entry.get("code") == own["code"]]
                named = [
                    entry for entry in wanted if entry.get("origin", entry["model"]) in (own["origin"], model.name)
                ]
                wanted = [entry for entry in named if entry in same_code] or same_code or named
            else:
                wanted = [entry for entry in wanted if entry["model"] == model.name and "code" not in entry]
            for entry in wanted:
                is_stale = entry.get("code", own.get("code")) != own.get("code")
                is_stale |= not model.own_code and entry.get("version", 1) != model.version
                found.append(Tuned(self._values(model, entry), entry, is_shipped, is_stale))
        return found

    @property
    def entries(self) -> list[Entry]:
        return [*self._here.values(), *self._shipped.values()]

    def _values(self, model: Method[Model], entry: dict[str, Any]) -> dict[str, Any]:
        declared = model.instance.declared()
        values = {name: value for name, value in entry["params"].items() if name in declared}
        # A user's model that has been edited since may have lost a parameter. Otherwise an unknown name is a typo.
        is_same_code = model.own_code is None or entry.get("code", "") == model.nameless_code
        unknown_names = [name for name in entry["params"] if name not in declared]
        with _naming_the_remedy(self._path):
            if unknown_names and is_same_code:
                raise unknown(f"parameter of {model.name}", unknown_names[0], declared)
            model.with_params(values)
        return values

    def merge(self, other: "TunedValues") -> None:
        """Where both folders have values, the other's are taken, unless ours are a longer search of the same code."""
        new = [entry for entry in other._here.values() if not self._longer_search(entry, ("code", "version"))]
        if new:
            self._write(new)

    def save(self, new: list[Entry], say: Callable[[str], None]) -> list[Entry]:
        """Returns the entries that now hold: a longer run of the same search stays. Another search is replaced."""
        same, holding = ("code", "version", "fixed", "space", "joint", "over"), []
        for entry in new:
            what, old = f"The values of {entry['model']} on {entry['dataset']}", self._earlier(entry)
            if longer := self._longer_search(entry, same):
                say(f"{what} stay those of the longer search, of {longer['trials']} trials.")
            elif old and not _agree(old, entry, same):
                say(
                    f"{what} replace those of a different search of {old['trials']} trials. "
                    "Giving that command again brings them back without training."
                )
            holding.append(longer or entry)
        self._write(holding)
        return holding

    def _earlier(self, entry: Entry) -> Entry | None:
        """What the folder holds for the same model and task. Format 1 knows a user's model by its name alone."""
        unplaced = self._here.get((entry["model"], entry["task"]))
        return self._here.get(_key(entry)) or (unplaced if unplaced and _agree(unplaced, entry, ["code"]) else None)

    def _longer_search(self, entry: Entry, same: Sequence[str]) -> Entry | None:
        old = self._earlier(entry)
        return old if old and _agree(old, entry, same) and old["trials"] > entry["trials"] else None

    def _write(self, new: list[Entry]) -> None:
        for entry in new:
            if old := self._earlier(entry):
                del self._here[_key(old)]
            self._here[_key(entry)] = entry
        OutputFolder(self._path.parent).replace(self._path.name, tuned_text(self._here.values()))


def tuned_text(entries: Iterable[Entry]) -> str:
    """A tuned.json with a line for each entry. A graph's own split comes before those that are numbered."""
    ordered = sorted(
        entries, key=lambda e: (e["dataset"], e["split"].isdecimal(), e["split"], e["attack"], e["model"], e["rate"])
    )
    lines = ",\n".join(map(json.dumps, ordered))
    return f'{{"format": {FORMAT}, "entries": [\n{lines}\n]}}\n'


def _key(entry: Entry) -> tuple[str, str]:
    return entry.get("origin") or entry["model"], entry["task"]


def _agree(first: Entry, second: Entry, keys: Sequence[str]) -> bool:
    return all(({"version": 1} | first).get(key) == ({"version": 1} | second).get(key) for key in keys)


def _read(path: Path) -> dict[tuple[str, str], dict[str, Any]]:
    if not path.exists():
        return {}
    with _naming_the_remedy(path):
        content = json.loads(path.read_bytes())
    version = content.get("format") if isinstance(content, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise InputError(f"{path}: a newer rgsla-bench wrote it. Upgrade, or choose another --out.")
    with _naming_the_remedy(path):
        try:
            entries = _File.model_validate(content).entries
        except ValidationError as error:
            raise InputError(_first_fault(error)) from None
    return {_key(entry): entry for entry in (each.model_dump(exclude_unset=True) for each in entries)}


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    match fault["loc"]:
        case ("entries", int(number), key):
            return f"entry {number + 1}, {key}: {fault['msg'].lower()}."
        case _:
            return 'it should hold a number as "format" and a list of tuned settings as "entries".'


@contextmanager
def _naming_the_remedy(path: Path) -> Iterator[None]:
    try:
        with reading(path):
            yield
    except InputError as error:
        remedy = "Correct the file, or move it away and run `tune` again, which reuses its stored fits."
        raise InputError(f"{str(error).rstrip('.')}. {remedy}") from None
