"""Builders by name."""

import contextlib
import inspect
import logging
import re
from typing import TYPE_CHECKING, Any

from tfxio_lite.datasets.errors import DatasetNotFoundError
from tfxio_lite.errors import ArgumentError, unknown_name

if TYPE_CHECKING:
    from tfxio_lite.datasets.builders import DatasetBuilder

DATASET_NAME = re.compile(r"\w[\w-]*")
_REFERENCE = re.compile(
    rf"(?P<name>{DATASET_NAME.pattern})(/(?P<config>(?!\.+(?:$|[:/]))[\w+.-]+))?"
    r"(:(?P<version>[^/:]+))?(/(?P<arguments>\w+=[^,]+(,\w+=[^,]+)*))?"
)
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=.)(?=[A-Z][a-z0-9])")
_LOG = logging.getLogger("tfxio_lite.datasets")

# A class that is being unpickled has no name or methods yet, so those are looked at only later.
_classes: "list[type[DatasetBuilder]]" = []


def snake_case(name: str) -> str:
    """Return the name under which a class is registered.

    >>> snake_case("MyHTTPLogs2")
    'my_http_logs2'
    """
    return _WORD_START.sub("_", name).lower()


def default_name(builder_class: type) -> str:
    """A class that is just called Builder is named after its module or package."""
    *packages, module = builder_class.__module__.split(".")
    if builder_class.__name__ == "Builder" and module.endswith("_dataset_builder"):
        return module.removesuffix("_dataset_builder")
    if builder_class.__name__ == "Builder" and packages:
        return packages[-1]
    return snake_case(builder_class.__name__)


def register(builder_class: "type[DatasetBuilder]") -> None:
    _classes.append(builder_class)


def list_builders() -> list[str]:
    """Return the names of the builders that have been imported."""
    return sorted({each.name for each in _classes if not inspect.isabstract(each)})


def find_class(name: str) -> "type[DatasetBuilder] | None":
    """Return the latest class of this name, as after running a notebook's cell again, or None."""
    found = [each for each in _classes if each.name == name and not inspect.isabstract(each)]
    if len(modules := {each.__module__ for each in found}) > 1:
        used = found[-1].__module__
        _LOG.warning("The modules %s each define %s. Using %s.", sorted(modules), name, used)
    return found[-1] if found else None


def not_found(name: str, prepared: list[str], places: str) -> DatasetNotFoundError:
    for each in reversed(_classes):
        if each.name == name and inspect.isabstract(each):
            missing = ", ".join(sorted(each.__abstractmethods__))
            return DatasetNotFoundError(f"Dataset {name} is an abstract class. Define {missing}.")
    known = sorted({*list_builders(), *prepared})
    choices = f" {unknown_name('dataset', name, known)}" if known else ""
    return DatasetNotFoundError(
        f"Dataset {name} not found: no imported builder has this name{places}. There is no "
        f"catalogue, so import the module that defines it, or pass the data_dir in which TFDS "
        f"prepared it.{choices}"
    )


def parse_reference(text: str) -> tuple[str, dict[str, Any]]:
    """Return the name, and the builder's arguments.

    >>> parse_reference("MyData/small:1.*.*/rate=0.5")
    ('my_data', {'rate': 0.5, 'config': 'small', 'version': '1.*.*'})
    """
    match = _REFERENCE.fullmatch(text) if isinstance(text, str) else None
    if match is None:
        raise ArgumentError(
            f"{text!r:.80} is not a dataset's name. Write name[/config][:version][/key=value,...]."
        )
    pairs = (item.split("=", 1) for item in (match["arguments"] or "").split(",") if item)
    arguments = {key: _value(value) for key, value in pairs}
    named = {key: match[key] for key in ("config", "version") if match[key]}
    is_exact = any(each.name == match["name"] for each in _classes)
    return match["name"] if is_exact else snake_case(match["name"]), joined(arguments, named)


def joined(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    """Return both sets of a builder's arguments. None does not count as given."""
    given = {key: value for key, value in second.items() if value is not None or key not in first}
    if twice := first.keys() & given.keys():
        raise ArgumentError(f"The dataset's {min(twice)} is given twice. Remove one.")
    return first | given


def _value(text: str) -> bool | int | float | str:
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    return {"True": True, "False": False}.get(text, text)
