"""The public names, signatures and flags, which are supported for good.

`api.txt` holds every form that each has had. After adding a name, an argument or a flag, run
`python -m tests.compatibility.test_api`, which adds its line and keeps all the others.
"""

import argparse
import enum
import importlib
import inspect
from pathlib import Path

import pytest

import tfxio_lite as tl
from tests.compatibility.api_lines import breaks, subject_of
from tfxio_lite.cli.main import COMMANDS, module_of
from tfxio_lite.datasets.absent import AbsentAttribute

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
    elif inspect.isroutine(item) and callable(item) and is_ours(item):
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
        is_absent = isinstance(inspect.getattr_static(kind, member), AbsentAttribute)
        if not member.startswith("_") and not is_absent:
            yield from describe(f"{name}.{member}", getattr(kind, member))


def flags():
    for command in COMMANDS:
        parser = argparse.ArgumentParser(add_help=False)
        module_of(command).add_arguments(parser)
        yield f"tfxio-lite {command}"
        for action in parser._actions:
            for flag in action.option_strings or [action.dest.upper()]:
                yield f"tfxio-lite {command} {flag}"


def public_api():
    modules = {f"tl{package}": f"{tl.__name__}{package}" for package in PACKAGES}
    names = (describe(name, importlib.import_module(module)) for name, module in modules.items())
    return sorted({line for lines in names for line in lines} | set(flags()))


def pinned_lines():
    return PINNED.read_text().splitlines()


@pytest.fixture(scope="module")
def current_lines():
    pytest.importorskip("apache_beam", reason="Beam is not installed")
    return public_api()


def test_every_released_call_still_binds(current_lines):
    current = {subject_of(line): line for line in current_lines}
    found = {line: breaks(line, current.get(subject_of(line))) for line in pinned_lines()}
    assert {line: problems for line, problems in found.items() if problems} == {}


def test_everything_public_is_pinned(current_lines):
    new = sorted(set(current_lines) - set(pinned_lines()))
    assert new == [], "These are new. Pin them, or make them private."


@pytest.mark.parametrize(
    ("released", "current"),
    [
        ("f(a, b=1)", "f(a, b=1, c=None, *, d=2)"),
        ("f(a, b)", "f(a, b=1)"),
        ("f(a, /)", "f(renamed)"),
        ("f(*, a=1, b=2)", "f(b=2, *, a=1)"),
        ("f(*rest, **options)", "f(*others, new=None, **settings)"),
        ("E is a Error, OSError", "E is a Error, RuntimeError, OSError"),
        ("Class", "Class(option=None)"),
    ],
)
def test_an_addition_is_no_break(released, current):
    assert breaks(released, current) == []


@pytest.mark.parametrize(
    ("released", "current"),
    [
        ("f(a)", None),
        ("f(a)", "f"),
        ("f(a)", "f(renamed)"),
        ("f(a)", "f(a, /)"),
        ("f(a)", "f(a, required)"),
        ("f(a)", "f(a, *, required)"),
        ("f(a, b=1)", "f(a)"),
        ("f(a, b=1)", "f(a, b)"),
        ("f(a, b=1)", "f(a, b=2)"),
        ("f(a, b=1)", "f(a, *, b=1)"),
        ("f(a, b=1)", "f(a, new=0, b=1)"),
        ("f(*, a=1)", "f(**options)"),
        ("f(*rest)", "f(new=None, *rest)"),
        ("f(a, *rest)", "f(a)"),
        ("f(a, **options)", "f(a)"),
        ("E is a Error, OSError", "E is a Error"),
        ("Class", "Class(required)"),
    ],
)
def test_a_break_is_noticed(released, current):
    assert breaks(released, current)


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in sorted({*pinned_lines(), *public_api()})))
