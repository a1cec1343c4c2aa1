"""The two ways in which the toolchain says no. Each message is written for the user, and stands alone."""


class InputError(ValueError):
    """Input that is refused. The command exits with status 2."""


class CheckFailed(RuntimeError):
    """A check that did not hold, such as a mismatch with Lava. The command exits with status 1."""
