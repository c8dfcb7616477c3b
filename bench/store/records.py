"""What is stored with a run, so that the report needs neither the models nor the graphs.

Every key is always present: `upgrades` fills in what an earlier release did not record.
"""

from typing import Any, NotRequired, TypedDict

from bench.core.files import safe_name
from bench.core.hashing import digest


def definition_name(study: str, definition: str) -> str:
    """Where the report writes a run's study, in the output folder."""
    return f"studies/{safe_name(study)}-{digest(definition)[:6]}.toml"


class SplitRecord(TypedDict):
    sizes: list[int]  # of the training, validation and test nodes
    digest: str
    edges_at_train: float  # the share of the edges that touch a training node
    majority: float | None  # the largest class's share of the test nodes


class GraphRecord(TypedDict):
    title: str
    nodes: int
    edges: int
    features: int
    classes: dict[str, int]
    homophily: float
    notes: list[str]
    synthetic: bool
    digest: str
    splits: dict[str, SplitRecord]


class ParameterRecord(TypedDict):
    symbol: str
    log: bool
    range: list[Any]  # its low and its high, or its choices
    has_choices: bool
    help: str
    default: NotRequired[Any]
    moves: NotRequired[list[str]]  # if it stands for several parameters, their symbols


class VariantRecord(TypedDict):
    model: str
    title: str
    note: str
    summary: str
    own_code: str | None  # None for a built-in model
    rank: int  # its place among the built-in models, which decides its colour
    edge_free: bool
    access: str | None  # what a gradient attack on it goes through
    keeps_clean_graph: list[str]  # the hashes of the graphs on which it does
    set: dict[str, Any]
    others: str
    varied: dict[str, ParameterRecord]
    random: bool
    space: dict[str, str]


class MethodRecord(TypedDict):
    name: str
    title: str
    summary: str
    stage: str  # that it makes its graphs for
    differentiates: bool
    knows_test_labels: bool


class AttackRecord(TypedDict):
    """One attacked graph."""

    dataset: str
    split: str
    attack: str
    rate: float
    budget: int | None  # flips for each target
    changes: str
    stage: str  # at which it is scored
    flips: int
    added: int
    at_train: int
    between_classes: int
    allowed_flips: int
    target: str | None  # the model that it was aimed at
    aimed_at: list[str]  # the variants that are that model
    seed: int | None  # that trained the victim, under evasion
    remark: str
    warnings: list[str]
    about: MethodRecord | None  # None for a graph that was given
    digest: str
    provenance: dict[str, Any]


class SearchRecord(TypedDict):
    """The search that a variant's values on one attacked graph come from."""

    dataset: str
    split: str
    attack: str
    rate: float
    variant: str
    entry: dict[str, Any]  # of tuned.json


class Command(TypedDict):
    """The command that makes one study alone."""

    command: str
    given: dict[str, list[str]]  # the values of each option: {"--seeds": ["3"], "--quick": []}


class StudyRecord(TypedDict):
    """What a run records before it trains."""

    title: str
    description: str
    kind: str
    protocol: int | None
    order: int | None
    cumulative: bool
    quick: bool
    published: list[dict[str, Any]]
    definition: str | None  # the study as TOML, with the options applied; None if it holds Python objects
    options: Command | None  # None if only the typed command can repeat it
    uses_folder: bool  # whether it took tuned values from its output folder
    edition: str  # a hash of the package's source
    versions: dict[str, str]
    commit: str
    device: str
    warning: str  # about missing data
    graphs: dict[str, GraphRecord]
    variants: dict[str, VariantRecord]
    attacks: list[AttackRecord]
    threat_models: dict[str, dict[str, Any]]  # by attack, the fields that are off their defaults
    searches: list[SearchRecord]
    remarks: list[dict[str, Any]]  # what a reader must know: each has a dataset, a variant, a kind and a text
    importances: list[dict[str, Any]]
    stale_shipped: dict[str, list[str]]  # by a graph's hash, the shipped entries that are out of date


class Run(StudyRecord):
    id: int
    turn: int  # runs are ordered by it; one that is repeated takes the next
    study: str
    started: str
    command: str  # as it was typed
