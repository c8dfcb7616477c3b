"""A model declares each parameter once; defaults, validation, tuning and sweeps all read that."""

import ast
import dataclasses
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from bench.core.errors import InputError

Value = bool | int | float | str


@dataclass(frozen=True)
class Param:
    """See `param`."""

    default: Any
    low: float | None = None
    high: float | None = None
    log: bool = False
    choices: tuple[Value, ...] = ()
    tune: bool = True
    sweep: tuple[Value, ...] = ()
    at_least: float = -math.inf
    at_most: float = math.inf
    above: float = -math.inf
    below: float = math.inf
    regulariser: bool = False
    symbol: str = ""
    help: str = ""
    untyped: bool = False  # a module's argument whose default does not tell its type

    @property
    def numeric(self) -> bool:
        return isinstance(self.default, Real) and not isinstance(self.default, bool)

    @property
    def searched(self) -> bool:
        return self.tune and (self.low is not None or len(self.choices) > 1)

    @property
    def rule(self) -> str:
        """The valid values, in words."""
        if isinstance(self.default, bool):
            return "true or false"
        words = [choice for choice in self.choices if isinstance(choice, str)]
        if not self.numeric:
            return " or ".join(words) or "text"
        bounds = {"≥": self.at_least, ">": self.above, "≤": self.at_most, "<": self.below}
        limits = " and ".join(f"{sign} {bound:g}" for sign, bound in bounds.items() if math.isfinite(bound))
        kind = "a whole number" if isinstance(self.default, int) else "a number"
        return " or ".join([f"{kind} {limits}".strip(), *words])

    def parse(self, name: str, value: object) -> Any:
        """The value in its one canonical form, from text or from Python."""
        if self.untyped:
            return _literal(name, value)
        text = str(value).strip()
        words = [False, True] if isinstance(self.default, bool) else self.choices
        for word in words:
            if isinstance(word, str | bool) and str(word).lower() == text.lower():
                return word
        if self.numeric:
            try:
                number = float(text)
            except ValueError:
                number = math.nan
            if self.at_least <= number <= self.at_most and self.above < number < self.below:
                if not isinstance(self.default, int):
                    return number
                if number.is_integer():
                    return int(number)
        elif not words:
            return value
        raise InputError(f"{name} must be {self.rule}, not {value!r}.")

    def spaced(self, low: float, high: float, count: int) -> list[Value]:
        """`count` values from low to high, on this parameter's scale. A log scale from 0 adds the 0."""
        if self.log and low == 0 and high > 0:
            floor = self.low if self.low and self.low < high else high / 1000
            return [type(self.default)(0), *self.spaced(floor, high, count - 1)]
        points = np.geomspace(low, high, count) if self.log and low > 0 else np.linspace(low, high, count)
        whole = isinstance(self.default, int)
        return list(dict.fromkeys(round(x) if whole else float(f"{x:.3g}") for x in points.tolist()))

    def grid(self) -> list[Value]:
        """The values that a sweep visits unless it is given others; empty if none is declared."""
        if self.sweep or self.choices:
            return list(self.sweep or self.choices)
        if isinstance(self.default, bool):
            return [False, True]
        if self.low is None or self.high is None:
            return []
        return self.spaced(0 if self.log and self.at_least == 0 else self.low, self.high, 7)


def _literal(name: str, value: object) -> Any:
    """Text as the Python value that it spells, if any; in JSON's types, since that is how it is stored.

    A list or a dict stays text, in JSON, so that it can be one of several choices and a value in a table.
    """
    if isinstance(value, str):
        text = value.strip()
        try:
            value = ast.literal_eval(text.title() if text.lower() in ("true", "false", "none") else text)
        except (ValueError, SyntaxError):
            return text
    try:
        text = json.dumps(value, default=np.generic.item)
        return text if text.startswith(("[", "{")) else json.loads(text)
    except TypeError:
        raise InputError(f"{name} must be a number, text, true/false, or a list of such, not {value!r}.") from None


def param(
    default: Any,
    *,
    low: float | None = None,
    high: float | None = None,
    log: bool = False,
    choices: Sequence[Value] = (),
    tune: bool = True,
    sweep: Sequence[Value] = (),
    at_least: float = -math.inf,
    at_most: float = math.inf,
    above: float = -math.inf,
    below: float = math.inf,
    regulariser: bool = False,
    symbol: str = "",
    help: str = "",
) -> Any:
    """Declare a field of a model or an attack. The default's type is the parameter's type.

    `low`, `high` and `log`, or `choices`, are the search space, which `tune=False` keeps for sweeps alone.
    `sweep` lists other values for sweeps. `at_least`, `at_most`, `above` and `below` bound what is valid.
    `--others zero` sets a `regulariser` to zero. `symbol` and `help` are for axes and lists.

    Example: `lr: float = param(0.01, low=0.001, high=0.1, log=True, above=0)`
    """
    if (low is None) != (high is None) or (low is not None and high is not None and low >= high):
        raise InputError(f"param() needs both low and high, with low < high; got {low} and {high}.")
    if log and low is not None and low <= 0:
        raise InputError(f"param(log=True) needs low > 0, not {low}.")
    if isinstance(default, int) and any(isinstance(bound, float) for bound in (low, high)):
        default = float(default)
    limits = (at_least, at_most, above, below)
    spec = Param(default, low, high, log, tuple(choices), tune, tuple(sweep), *limits, regulariser, symbol, help)
    return dataclasses.field(default=default, metadata={"param": spec})


def redefault(model: Any, name: str, default: Value) -> Any:
    """Declare a field as `model` does, with another default."""
    spec = dataclasses.replace(model.declared()[name], default=default)
    return dataclasses.field(default=default, metadata={"param": spec})
