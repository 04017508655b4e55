"""The errors and warnings that users see."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input or usage. The message gives the value, the rule and the fix."""


class RunFolderError(InputError):
    """A run folder is damaged, or cannot be used at the moment."""


class SolverError(RuntimeError):
    """A simulation did not converge, even with smaller steps."""


class NoBandWarning(UserWarning):
    """Some inputs got no band; their limits are NaN."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return ` Did you mean 'x'?` for the closest known word, or nothing."""
    close = difflib.get_close_matches(word.lower(), list(known), n=1)
    return f" Did you mean '{close[0]}'?" if close else ""
