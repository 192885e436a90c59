"""An exception for each of the library's statuses. Its text names the cause and the remedy."""

import builtins


class Error(RuntimeError):
    """Any failure of Kermes."""


class NoDeviceError(Error):
    """There is no such GPU, or no way to reach it."""


class InvalidError(Error, ValueError):
    """An argument was wrong, and nothing was done."""


class OutOfMemoryError(Error, MemoryError):
    """The GPU or the host has too little memory."""


class BadCodeError(Error):
    """The code object is damaged, or is for another chip."""


class CompileError(BadCodeError):
    """The source does not compile."""

    diagnostics = ""


class UnsupportedError(Error):
    """The call is valid, but beyond Kermes or this chip."""


class TimeoutError(Error, builtins.TimeoutError):
    """The work has not finished yet."""


class FaultError(Error):
    """A kernel touched a bad address, or failed an assertion. Close the device."""


class LostError(Error):
    """The GPU was reset, or the handle came through fork. Open the device again."""


class NotFoundError(Error, LookupError):
    """There is no such kernel, variable or allocation."""


class CompileWarning(UserWarning):
    """What the compiler said of source that it accepted."""


BY_STATUS = (
    Error,
    NoDeviceError,
    InvalidError,
    OutOfMemoryError,
    BadCodeError,
    UnsupportedError,
    TimeoutError,
    FaultError,
    LostError,
    NotFoundError,
)


def number_of(what: str, name: str | None, names: tuple[str | None, ...]) -> int:
    """The value of one of the library's enumerations, whose members are `names` in order."""
    if name not in names:
        raise InvalidError(f"{name!r} is no {what}; use one of {', '.join(map(repr, names))}")
    return names.index(name)
