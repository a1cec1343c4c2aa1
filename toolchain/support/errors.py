"""The two ways in which the toolchain says no. Each message is written for the user, and stands alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec


class InputError(ValueError):
    """Input that is refused. The command exits with status 2."""


class CheckFailed(RuntimeError):
    """A check that did not hold, such as a mismatch with Lava. The command exits with status 1."""


@contextmanager
def refusing(fault: str, *errors: type[Exception]) -> Iterator[None]:
    """Turn these errors of a library into a refusal that states `fault`, and then the library's own words."""
    try:
        yield
    except InputError:
        raise
    except errors as error:
        raise InputError(f"{fault}: {error}") from None


@contextmanager
def within(place: object) -> Iterator[None]:
    """Begin any refusal with where its cause lies, if `place` is not None."""
    try:
        yield
    except InputError as error:
        if place is not None:
            error.args = (f"{place}: {error}",)
        raise


def require(module: str, extra: str) -> None:
    """Refuse, naming the install command, if an optional dependency is absent."""
    if find_spec(module) is None:
        raise InputError(f'this needs {module}: run pip install ".[{extra}]" in a clone of snn-toolchain')
