"""A study is data: a TOML file, or the same fields from the command line."""

import json
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import tomli_w
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from bench.core.errors import InputError, reading, unknown
from bench.core.paths import STUDIES
from bench.core.terms import MAX_SEEDS
from bench.core.threat_model import ThreatModel, parse_local_budget
from bench.data.datasets.catalogue import GRAPHS, MORE_GRAPHS, may_hold_a_graph
from bench.study.kinds import KINDS

PAPER_RATES = [0.0, 0.05, 0.1, 0.15, 0.2, 0.25]
_MAX_BUDGET = 1000
_SYNONYMS = {"importance": "tuning"}  # of a shipped study, and of its kind


def parse_rate(given: object) -> float:
    text = str(given).strip()
    try:
        rate = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise InputError(f"Rate {text!r} is not a number. Write 0.25 or 25%.") from None
    is_whole = isinstance(given, float) and given == 1  # as 100% is once it has been read
    if rate >= 1 and not (text.endswith("%") or is_whole):
        raise InputError(f"Rate {text} is not a fraction below 1. Did you mean {text}%?")
    if not 0 <= rate <= 1:
        raise InputError(f"Rate {text} must be from 0 to 100%.")
    return abs(round(rate, 10))


def parse_budget(given: object) -> int:
    text = str(given).strip().removesuffix(".0")
    if not text.isdecimal() or int(text) > _MAX_BUDGET:
        raise InputError(
            f"Budget {text!r} is not a whole number of flips from 0 to {_MAX_BUDGET:,}. Shares go in --rate."
        )
    return int(text)


@dataclass(frozen=True)
class TunedAt:
    """Where the one setting was tuned that `--params tuned:cora@25%` uses everywhere."""

    dataset: str
    rate: float
    attack: str | None = None


def tuned_at(params: str) -> TunedAt | None:
    """None unless it has the form tuned:DATASET@RATE, which :ATTACK may follow."""
    found = re.fullmatch(r"tuned:(.+)@([^:]+)(?::(.+))?", params, re.IGNORECASE)
    return TunedAt(found[1], parse_rate(found[2]), found[3]) if found else None


def _known_params(given: object) -> str:
    text = str(given).strip()
    if text.lower() in ("tuned", "default"):
        return text.lower()
    if not tuned_at(text):
        raise InputError(
            f"--params takes 'tuned' or 'default', or one tuned setting, as in tuned:cora@25%; not {text!r}."
        )
    return text


def _known_kind(given: object) -> str:
    if (kind := _SYNONYMS.get(str(given).lower(), str(given).lower())) not in KINDS:
        raise unknown("kind of study", str(given), KINDS)
    return kind


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class VariantSpec(_Strict):
    """An entry of a study's `models`: a model, and which of its parameters are set or varied."""

    model: Any  # what --model takes; from Python also a class or an instance
    label: str | None = None
    note: str = ""  # opens a sentence of the findings that gives this variant's score: "Without pruning"
    params: Annotated[str, AfterValidator(_known_params)] | None = None
    set: dict[str, Any] = {}
    space: dict[str, Any] = {}  # other ranges or choices for a search, as --space gives them
    vary: list[str] = []
    values: dict[str, list[Any]] = {}
    points: int | None = Field(default=None, ge=2)  # so many of each parameter's values, evenly spread
    random: int = Field(default=0, ge=0)  # so many random settings for each replicate, by default of the whole space
    others: Literal["kept", "zero"] = "kept"  # the regularisers that are not varied
    seeds: int | None = Field(default=None, ge=1, le=MAX_SEEDS)
    first_dataset_only: bool = False
    featureless_only: bool = False
    max_nodes: int | None = None
    always: bool = False  # stays when --model replaces the others
    reference: bool = False  # in an audit, shown from the shipped results if they cover it, and else only if `always`
    quick: dict[str, Any] = {}  # its own fields under --quick

    @model_validator(mode="before")
    @classmethod
    def _design_is_random(cls, fields: Any) -> Any:
        """Two names for one key."""
        return {"random" if key == "design" else key: value for key, value in dict(fields).items()}


class Quick(_Strict):
    """What --quick changes."""

    seeds: int = Field(default=2, ge=1)
    rates: list[Annotated[float, BeforeValidator(parse_rate)]] | None = None
    points: int = Field(default=3, ge=2)
    first_dataset_only: bool = False


class Published(_Strict):
    """Someone else's mean test accuracies in percent, at the study's rates, to draw beside the results."""

    source: str
    dataset: str
    model: str
    accuracy: dict[str, float]  # by rate


class Study(_Strict):
    name: str
    title: str = ""
    description: str = ""
    kind: Annotated[str, BeforeValidator(_known_kind)] = "comparison"
    protocol: int | None = None  # a version that a paper can cite. Options that change its attacks take it away
    order: int | None = None  # its place in `run --all`, if it has one
    datasets: list[Any] = []  # by default the paper's
    first_dataset_only: bool = False
    attacks: list[Any] = ["default"]  # what --attack takes, or a table; see `attack_entries`
    splits: list[Any] = []  # by default each graph's own
    shipped_splits: int = Field(default=0, ge=0, le=10)  # so many take its place, where a graph has them
    needs_splits: bool = False  # whether a graph with one split is left out
    rates: list[Annotated[float, BeforeValidator(parse_rate)]] = Field(default=PAPER_RATES, min_length=1)
    low_rates: list[Annotated[float, BeforeValidator(parse_rate)]] = []  # an audit adds these, for unlimited attackers
    feature_rate: Annotated[float, BeforeValidator(parse_rate)] | None = None  # in place of `rates`, for features
    budgets: list[Annotated[int, BeforeValidator(parse_budget)]] = []  # in place of `rates`, for targeted attacks
    targets: list[Any] = []  # what --targets takes
    local_budget: Annotated[float | None, BeforeValidator(parse_local_budget)] = None
    hide_test_labels: bool = False
    inductive: bool = False
    seeds: int = Field(default=10, ge=1, le=MAX_SEEDS)
    seeds_per_split: int = Field(default=1, ge=1, le=MAX_SEEDS)  # in their place, across `shipped_splits`
    params: Annotated[str, AfterValidator(_known_params)] = "tuned"
    flips_per_step: int | None = Field(default=None, ge=1)
    models: list[
        Annotated[VariantSpec, BeforeValidator(lambda v: v if isinstance(v, dict | VariantSpec) else {"model": v})]
    ] = Field(min_length=1)
    published: list[Published] = []
    shipped: bool = True  # whether an audit may use the flips and results that come with the package
    quick: Quick = Quick()
    is_quick: bool = False  # whether --quick has been applied
    cumulative: bool = False  # a run adds to the study's earlier runs instead of replacing them
    # For the command that remakes it alone: whether it is the user's, and which keys of --set and --space it took.
    is_from_file: bool = Field(default=False, exclude=True)
    keys_taken: list[str] = Field(default=[], exclude=True)

    @model_validator(mode="after")
    def _only_an_audit_has_low_rates(self) -> "Study":
        if self.low_rates and self.kind != "audit":
            raise InputError(f"Only an audit takes low_rates. In a study of kind {self.kind!r}, list them in rates.")
        return self

    @property
    def varies(self) -> bool:
        return any(spec.vary or spec.random for spec in self.models)

    @property
    def threat_model(self) -> ThreatModel:
        return ThreatModel(self.local_budget, not self.hide_test_labels, self.inductive)

    def changed(self, **fields: Any) -> "Study":
        return make_study(dict(self) | fields)

    def as_toml(self) -> str | None:
        """A file that repeats it from any working folder. None if it holds graphs, models or attacks from Python."""
        study = _with_paths_from(Path.cwd(), self)
        try:
            json.dumps([study.datasets, study.attacks, study.splits, study.targets, [m.model for m in study.models]])
            fields = study.model_dump(exclude_defaults=True)
            return tomli_w.dumps(fields | {"title": self.title, "rates": self.rates, "seeds": self.seeds})
        except TypeError:
            return None

    def quickened(self) -> "Study":
        quick = self.quick
        models = [
            dict(spec)
            | {
                "points": min(spec.points or quick.points, quick.points),
                "seeds": min(spec.seeds or self.seeds, quick.seeds),
            }
            | spec.quick
            for spec in self.models
        ]
        scope = {
            "rates": quick.rates or self.rates,
            "protocol": None,
            "low_rates": [],
            "shipped_splits": 0,
            "first_dataset_only": self.first_dataset_only or quick.first_dataset_only,
        }
        return self.changed(models=models, seeds=min(self.seeds, quick.seeds), is_quick=True, **scope)


def make_study(fields: dict[str, Any]) -> Study:
    try:
        return Study.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        if first["type"] == "extra_forbidden":
            holder = {"models": VariantSpec, "quick": Quick, "published": Published}.get(str(first["loc"][0]), Study)
            raise unknown("key", str(first["loc"][-1]), holder.model_fields) from None  # type: ignore[attr-defined]
        if first["type"] == "value_error":
            raise InputError(first["msg"].removeprefix("Value error, ")) from None
        given = "" if first["type"] == "missing" else f", not {first['input']!r}"
        raise InputError(f"{place}: {first['msg'].lower()}{given}.") from None


def shipped_studies() -> dict[str, Study]:
    studies = (_read(path) for path in sorted(STUDIES.glob("*.toml")))
    return {study.name: study for study in sorted(studies, key=lambda study: study.order or 10**6)}


def find_study(given: str | Path) -> Study:
    shipped = shipped_studies()
    if (name := _SYNONYMS.get(str(given).lower(), str(given).lower())) in shipped:
        return shipped[name]
    if not (path := Path(given).expanduser()).is_file():
        raise unknown("study", str(given), shipped, ", or the path of a TOML file")
    return _with_paths_from(path.parent, _read(path)).changed(is_from_file=True)


def _with_paths_from(folder: Path, study: Study) -> Study:
    """A path in a study is relative to this folder, if it exists there. It may be followed by :Class or :NUMBER."""

    def beside(value: Any) -> Any:
        if isinstance(value, dict) and "attack" in value:
            return value | {"attack": beside(value["attack"])}
        if not isinstance(value, str | Path) or (isinstance(value, str) and _is_name(value, folder)):
            return value
        file = str(value).rpartition(":")[0]
        is_path = (folder / value).exists() or ("." in file and (folder / file).is_file())
        return str(folder / value) if is_path or isinstance(value, Path) else value

    def is_built_in(model: Any) -> bool:
        return isinstance(model, str) and not set(".:") & set(model)

    models = [spec if is_built_in(spec.model) else dict(spec) | {"model": beside(spec.model)} for spec in study.models]
    lists = {key: list(map(beside, getattr(study, key))) for key in ("datasets", "attacks", "splits", "targets")}
    return study.changed(models=models, **lists)


def _is_name(text: str, folder: Path) -> bool:
    if text.lower() in MORE_GRAPHS:
        return not may_hold_a_graph(folder / text)
    return text.lower() in GRAPHS or text.isdecimal()


def _read(path: Path) -> Study:
    with reading(path):
        fields = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return make_study({"name": path.stem, "title": path.stem} | fields)
