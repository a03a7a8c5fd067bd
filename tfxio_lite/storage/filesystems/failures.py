"""A client's failures as our errors, which name the file and show no secret."""

import contextlib
import errno
import re
from collections.abc import Iterator

from tfxio_lite.errors import Error, NotFoundError, StorageError

# A password may hold a slash or an @ that its owner forgot to quote. Digits alone are a port.
_PASSWORD = re.compile(r"(?<=://)[^/@:\s]*:(?!\d+/)[^@\s]*@(?:[^/\s]*@)?")
_SIGNATURE = re.compile(
    r"(?<=[?&])(sig|[\w-]*(?:signature|token|credential|secret|password|key))=[^&\s'\"]+",
    re.IGNORECASE,
)


def without_secrets(text: str) -> str:
    """Return text without the passwords and signatures of the URIs in it."""
    return _SIGNATURE.sub(r"\1=...", _PASSWORD.sub("", text)) if "://" in text else text


@contextlib.contextmanager
def reported(verb: str, file: object, caught: type[Exception]) -> Iterator[None]:
    """Turn any `caught` inside the block into a `StorageError`."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except FileNotFoundError as error:
        raise NotFoundError(f"Cannot {verb} {file}: it does not exist.") from _shown(error)
    except caught as error:
        number = error.errno if isinstance(error, OSError) else None
        reason = without_secrets(described(error)).strip().rstrip(".")
        remedy = " Free some space and try again." if number == errno.ENOSPC else ""
        failure = StorageError(f"Cannot {verb} {file}: {reason}.{remedy}")
        failure.errno = number
        raise failure from _shown(error)


def described(error: BaseException) -> str:
    """Return an error's text, with its class where the text alone may say little."""
    if isinstance(error, OSError) and str(error):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _shown(error: Exception) -> Exception | None:
    """Return the error, unless a traceback of it would show a secret."""
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in chain:
        chain.append(link)
        link = link.__cause__ or link.__context__
    text = "\n".join(map(str, chain))
    return error if without_secrets(text) == text else None
