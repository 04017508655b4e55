"""One named check."""

from collections.abc import Callable
from dataclasses import dataclass

from uq_core.errors import InputError


class CheckFailure(AssertionError):
    """A plugin breaks its contract. The message says how."""


class CannotCheck(InputError):
    """What the user gave, rather than the plugin, is at fault."""


def require(holds: object, problem: str) -> None:
    if not holds:
        raise CheckFailure(problem)


@dataclass(frozen=True)
class Check:
    """Calling it raises if the plugin fails. Nothing is trained or loaded before that."""

    subject: str  # such as "backend pod"
    name: str
    run: Callable[[], None]

    def __call__(self) -> None:
        self.run()

    def __str__(self) -> str:
        return f"{self.subject}: {self.name}"

    def problem(self) -> str | None:
        """Run the check, and return what is wrong, if anything."""
        try:
            self.run()
        except CannotCheck:
            raise
        except CheckFailure as failure:
            return str(failure)
        except Exception as error:
            return f"{type(error).__name__}: {error}"
        return None
