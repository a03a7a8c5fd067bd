"""The public names, signatures and flags, which are supported for good.

After adding any, run `python -m tests.compatibility.test_api`, and check that the diff only adds.
"""

import argparse
import enum
import importlib
import inspect
from pathlib import Path

import pytest

import tfxio_lite as tl
from tfxio_lite.cli.main import COMMANDS

PINNED = Path(__file__).with_name("api.txt")
PACKAGES = ["", ".arrow", ".beam", ".coders", ".datasets", ".errors", ".metadata", ".text"]
PLAIN_DEFAULTS = (type(None), bool, int, float, str, tuple)


def is_ours(item):
    return getattr(item, "__module__", "").startswith("tfxio_lite")


def signature_of(function):
    """Leave out annotations, and the text of defaults that are objects."""

    def plain(parameter):
        default = parameter.default
        if default is not parameter.empty and not isinstance(default, PLAIN_DEFAULTS):
            default = ...
        return parameter.replace(annotation=parameter.empty, default=default)

    parameters = inspect.signature(function).parameters.values()
    return inspect.Signature([plain(each) for each in parameters if each.name != "self"])


def describe(name, item):
    if inspect.ismodule(item):
        for member in item.__all__:
            yield from describe(f"{name}.{member}", getattr(item, member))
    elif inspect.isclass(item) and is_ours(item):
        yield from describe_class(name, item)
    elif inspect.isroutine(item) and is_ours(item):
        yield f"{name}{signature_of(item)}"
    else:
        yield name


def describe_class(name, kind):
    if issubclass(kind, BaseException):
        bases = [base.__name__ for base in kind.__mro__[1:-3] if not base.__name__.startswith("_")]
        yield f"{name} is a {', '.join(bases) or 'root'}"
        return
    if issubclass(kind, enum.Enum):
        yield from (f"{name}.{member}" for member in kind.__members__)
        return
    has_own_constructor = is_ours(kind.__init__) or hasattr(kind, "_fields")
    yield f"{name}{signature_of(kind) if has_own_constructor else ''}"
    fields = {*getattr(kind, "__dataclass_fields__", ()), *getattr(kind, "_fields", ())}
    members = {key for base in filter(is_ours, kind.__mro__) for key in vars(base)} - fields
    for member in members:
        if not member.startswith("_"):
            yield from describe(f"{name}.{member}", getattr(kind, member))


def flags():
    for command in COMMANDS:
        parser = argparse.ArgumentParser(add_help=False)
        importlib.import_module(f"tfxio_lite.cli.{command}").add_arguments(parser)
        yield f"tfxio-lite {command}"
        for action in parser._actions:
            for flag in action.option_strings or [action.dest.upper()]:
                yield f"tfxio-lite {command} {flag}"


def public_api():
    modules = {f"tl{package}": f"{tl.__name__}{package}" for package in PACKAGES}
    names = (describe(name, importlib.import_module(module)) for name, module in modules.items())
    return sorted({line for lines in names for line in lines} | set(flags()))


def test_the_public_api_is_the_pinned_one():
    pytest.importorskip("apache_beam", reason="Beam is not installed")
    current, pinned = set(public_api()), set(PINNED.read_text().splitlines())
    assert sorted(pinned - current) == [], "These were released, so they must keep working."
    assert sorted(current - pinned) == [], "These are new. Pin them, or make them private."


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in public_api()))
