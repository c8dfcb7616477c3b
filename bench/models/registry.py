"""Models by name, or from a user's file, module or class."""

import dataclasses
import importlib
import inspect
import pickle
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cloudpickle

from bench.errors import InputError, unknown
from bench.hashing import digest
from bench.models import deeprobust_models
from bench.models.base import Model
from bench.models.drop_train import DropTrain
from bench.models.gat import GAT
from bench.models.gcn import GCN
from bench.models.jaccard import Jaccard
from bench.models.knn_gcn import KnnGCN
from bench.models.mlp import MLP
from bench.models.rgsla import RGSLA
from bench.models.self_train import SelfTrain
from bench.models.user_files import UserFile, load
from bench.sources import source_digest

MODELS: dict[str, type[Model]] = {
    "gcn": GCN,
    "gat": GAT,
    "rgsla": RGSLA,
    "mlp": MLP,
    "knn-gcn": KnnGCN,
    "jaccard": Jaccard,
    "drop-train": DropTrain,
    "self-train": SelfTrain,
    "gcn-jaccard": deeprobust_models.GCNJaccard,
    "gcn-svd": deeprobust_models.GCNSVD,
    "rgcn": deeprobust_models.RGCN,
    "simp-gcn": deeprobust_models.SimPGCN,
    "pro-gnn": deeprobust_models.ProGNN,
    "deeprobust-gcn": deeprobust_models.DeepRobustGCN,
    "deeprobust-gat": deeprobust_models.DeepRobustGAT,
}


@dataclass(frozen=True)
class Named:
    """A model with its name in results and the hash of its code."""

    name: str
    model: Model
    code: str
    origin: tuple[UserFile, str] | None = None  # the file and the class's name in it

    def loader(self) -> Callable[[], Model]:
        """Makes the model again in a worker. A user's file travels as source, which keeps its tracebacks."""
        if self.origin:
            return partial(_from_file, *self.origin, self.model.params)
        return partial(pickle.loads, cloudpickle.dumps(self.model))

    def with_params(self, values: dict) -> "Named":
        try:
            return dataclasses.replace(self, model=self.model.with_params(values))
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None

    @property
    def adaptive(self) -> bool:
        return callable(getattr(self.model, "defended", None))


def _from_file(file: UserFile, name: str, params: dict) -> Model:
    return getattr(load(file), name)(**params)


def library_digest() -> str:
    """Of all built-in models."""
    return source_digest(*(cls.__module__ for cls in MODELS.values()))


def find_model(given: str | type[Model] | Model) -> Named:
    """A name, `file.py:Class`, `package.module:Class`, a class or an instance."""
    if isinstance(given, str):
        where, _, name = given.strip().rpartition(":")
        if name.lower() in MODELS and not where:
            given = MODELS[name.lower()]
        elif not where or name.endswith(".py"):
            raise unknown("model", given, MODELS, ", file.py:Class or package.module:Class")
        else:
            return _from_module(where, name)
    cls = given if isinstance(given, type) else type(given)
    for name, built_in in MODELS.items():
        if cls is built_in:
            return Named(name, _instance(given), digest(name, source_digest(cls.__module__)))
    model = _instance(given)
    return _users(model, [_class_source(base) for base in cls.__mro__ if issubclass(base, Model)])


def _users(model: Model, sources: list[str]) -> Named:
    cls = type(model)
    name = vars(cls).get("name") if isinstance(vars(cls).get("name"), str) else cls.__name__
    if name in MODELS:
        raise InputError(f"{name!r} is the name of a built-in model. Give yours another.")
    return Named(str(name), model, digest(cls.__name__, sources, library_digest()))


def _class_source(cls: type) -> str:
    try:
        return inspect.getsource(sys.modules[cls.__module__])
    except (OSError, TypeError, KeyError):  # a notebook has no file, but the pickle holds the code
        return digest(cloudpickle.dumps(cls))


def _from_module(where: str, name: str) -> Named:
    path = Path(where).expanduser().resolve()
    if where.endswith(".py") and not path.is_file():
        raise InputError(f"There is no file {where}. Give a model as path/to/file.py:Class.")
    try:
        file = UserFile.read(path) if where.endswith(".py") else None
        module = load(file) if file else importlib.import_module(where)
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f", line {frames[-1].lineno}" if frames else ""
        raise InputError(f"{where}{place}: cannot be imported: {type(error).__name__}: {error}") from None
    classes = {key: value for key, value in vars(module).items() if isinstance(value, type)}
    if name not in classes:
        own = [key for key, value in classes.items() if value.__module__.startswith(module.__name__)]
        raise unknown(f"class in {where}", name, own)
    if file is None:
        return find_model(classes[name])
    return dataclasses.replace(_users(_instance(classes[name]), [file.digest]), origin=(file, name))


def _instance(given: object) -> Model:
    cls = given if isinstance(given, type) else type(given)
    if not issubclass(cls, Model) or cls.fit is Model.fit:
        raise InputError(f"{cls.__name__} must be a subclass of bench.Model with a method fit(self, task).")
    if any(isinstance(value, dataclasses.Field) for base in cls.__mro__ for value in vars(base).values()):
        raise InputError(f"{cls.__name__} declares parameters, so it needs @dataclass(frozen=True) above it.")
    for name, spec in cls.declared().items():
        if not isinstance(spec.default, bool | int | float | str):
            raise InputError(f"{cls.__name__}.{name} needs a number, text or true/false as its default.")
    return given if isinstance(given, Model) else cls()
