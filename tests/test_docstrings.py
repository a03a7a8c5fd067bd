"""Every public name has a docstring that explains each argument, the result and the errors."""

import ast
import enum
import functools
import importlib
import inspect
import re
import textwrap

import pytest

from tests.compatibility.test_api import PACKAGES, is_ours

SECTION = re.compile(r"^([A-Z][a-z]+):\n((?:(?: {4}.*)?\n)+)", re.MULTILINE)
ENTRY = re.compile(r"^ {4}\*{0,2}([\w.]+)(?: \(.*?\))?:\s+\S", re.MULTILINE)
PROPERTIES = (property, functools.cached_property)
# These need an example, as does every function at the top of the package.
MAIN_NAMES = {
    *("tl.Loader", "tl.Pad", "tl.TensorAdapter", "tl.TensorsToRecordBatchConverter"),
    *(f"tl.TFXIO.{view}" for view in ("filter", "split", "map", "pack", "rename", "cast")),
    *("tl.datasets.load", "tl.datasets.core.GeneratorBasedBuilder"),
}


def public_items(name, item):
    """Yield the name, the object and the docstring of each class, function, method and property."""
    if inspect.ismodule(item):
        for member in item.__all__:
            yield from public_items(f"{name}.{member}", getattr(item, member))
    elif inspect.isclass(item) and is_ours(item):
        yield name, item, item.__doc__
        for key in sorted({key for base in filter(is_ours, item.__mro__) for key in vars(base)}):
            member = inspect.getattr_static(item, key)
            member = getattr(member, "__func__", member)
            is_method = inspect.isfunction(member) and is_ours(member)
            if not key.startswith("_") and (is_method or isinstance(member, PROPERTIES)):
                yield f"{name}.{key}", member, inherited_docstring(item, key)
            elif not key.startswith("_") and inspect.isclass(member):
                yield from public_items(f"{name}.{key}", member)
    elif inspect.isroutine(item) and is_ours(item):
        yield name, item, item.__doc__


def inherited_docstring(kind, key):
    defined = (getattr(base, key) for base in kind.__mro__ if key in vars(base))
    return next((member.__doc__ for member in defined if member.__doc__), None)


def has_constructor(kind):
    if issubclass(kind, BaseException):
        return "__init__" in vars(kind)  # Users catch these, so only the base explains them.
    is_protocol = getattr(kind, "_is_protocol", False)
    is_built = is_ours(kind.__init__) or "__new__" in vars(kind) or hasattr(kind, "_fields")
    return is_built and not is_protocol and not issubclass(kind, enum.Enum)


def errors_raised_by(function):
    """Name the classes of error that a function raises in its own body."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    except (OSError, TypeError):  # A dataclass's constructor has no source.
        return set()
    raised = (node.exc for node in ast.walk(tree) if isinstance(node, ast.Raise) and node.exc)
    names = (ast.unparse(getattr(error, "func", error)).rpartition(".")[2] for error in raised)
    return {name for name in names if name.endswith("Error")}


def omissions(item, docstring, needs_example=False):
    """List what a docstring leaves unexplained."""
    if not docstring:
        return ["a docstring"]
    is_class = inspect.isclass(item)
    if isinstance(item, PROPERTIES) or (is_class and not has_constructor(item)):
        return []
    text = inspect.cleandoc(docstring) + "\n"
    sections = dict(SECTION.findall(text))
    function = item.__init__ if is_class and is_ours(item.__init__) else item
    signature = inspect.signature(function)
    arguments = [name for name in signature.parameters if name not in ("self", "cls")]
    explained = ENTRY.findall(sections.get("Args", "") + sections.get("Attributes", ""))
    found = [f"the argument {name}" for name in arguments if name not in explained]

    gives_nothing = is_class or signature.return_annotation in (None, "None", "NoReturn")
    names_result = sections.keys() & {"Returns", "Yields"} or text.startswith(("Return", "Yield"))
    if not gives_nothing and not names_result:
        found.append("the result")
    if errors_raised_by(item.__init__ if is_class else item) and "Raises" not in sections:
        found.append("the errors")
    if needs_example and ">>> " not in text:
        found.append("an example")
    return found


def is_main(name, item):
    return name in MAIN_NAMES or (name.count(".") == 1 and inspect.isfunction(item))


def test_every_public_name_is_explained():
    pytest.importorskip("apache_beam", reason="Beam is not installed")
    items = [
        found
        for package in PACKAGES
        for found in public_items(f"tl{package}", importlib.import_module(f"tfxio_lite{package}"))
    ]
    assert {name for name, _, _ in items} >= MAIN_NAMES
    offenders = {
        f"{name} lacks {', '.join(lacking)}"
        for name, item, docstring in items
        if (lacking := omissions(item, docstring, is_main(name, item)))
    }
    if offenders:
        pytest.fail("\n".join(sorted(offenders)), pytrace=False)


def divide(total, parts=2, *rest) -> float:
    """Divide.

    Args:
        total: What to divide.
        parts: Into how many.
        *rest: Ignored.

    Returns:
        One part.

    Raises:
        ValueError: If there are no parts.

    Example:
        >>> divide(4)
        2.0
    """
    if not parts:
        raise ValueError("no parts")
    return total / parts


@pytest.mark.parametrize(
    ("removed", "expected"),
    [
        ("nothing", []),
        ("parts: Into how many.", ["the argument parts"]),
        ("Ignored.", ["the argument rest"]),
        ("Returns:", ["the result"]),
        ("Raises:", ["the errors"]),
        (">>> divide(4)", ["an example"]),
        (divide.__doc__, ["a docstring"]),
    ],
    ids=range(7),
)
def test_an_omission_is_noticed(removed, expected):
    assert omissions(divide, divide.__doc__.replace(removed, ""), needs_example=True) == expected
