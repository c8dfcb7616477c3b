"""The errors that users are meant to read."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message is one line that names the value and the way out."""


class MissingData(InputError):
    """A catalogued file is neither on disk nor downloadable."""


class NotApplicable(Exception):
    """Raised by a model that has no meaning on this graph; reported as n/a, not as a failure."""


def unknown(what: str, name: str, valid: Iterable[str], hint: str = "") -> InputError:
    """The error for a name that is not among the valid ones."""
    names = list(valid)
    close = difflib.get_close_matches(name.lower(), names, n=1)
    guess = f" Did you mean {close[0]!r}?" if close else ""
    return InputError(f"Unknown {what} {name!r}.{guess} Valid: {', '.join(names) or 'none'}{hint}.")
