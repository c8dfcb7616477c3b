"""What identifies a built-in method in a result's key: its name, its version and its parameters.

The source is no part of a key, so code can be renamed, moved and reworded freely. Whoever changes a method's numbers
raises its `version`, which the golden tests enforce.
"""

import tomllib
from pathlib import Path
from typing import Any

from bench.core.hashing import digest
from bench.methods.configurable import Configurable

_VERSION_1 = tomllib.loads(Path(__file__).with_name("version1.toml").read_text("utf-8"))


def code_of(identity: str) -> str:
    """The hash that stands in keys for a name and its version, such as "gcn 2"."""
    return _VERSION_1["codes"].get(identity) or digest(identity)


def is_built_in(cls: type) -> bool:
    return cls.__module__.partition(".")[0] == "bench"


def version_of(cls: type) -> int | None:
    """None for a user's class, and for a base class that is no method itself."""
    return vars(cls).get("version") if is_built_in(cls) else None


def keyed_params(method: Configurable) -> dict[str, Any]:
    """The parameters that enter a key.

    One that a built-in gained after version 1 is left out while it is at its default, so adding it retrains nothing.
    """
    built_in: Any = next(cls for cls in type(method).__mro__ if is_built_in(cls))
    always = _VERSION_1["parameters"].get(built_in.__name__, ())
    defaults = {name: spec.default for name, spec in built_in.declared().items() if name not in always}
    return {name: value for name, value in method.params.items() if name not in defaults or value != defaults[name]}
