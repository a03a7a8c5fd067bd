"""Write docs/api: a table for each public package, and a page for each name in its `__all__`."""

import enum
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from sphinx.application import Sphinx

import tfxio_lite


def is_ours(item: object) -> bool:
    is_defined = inspect.isclass(item) or inspect.isroutine(item)
    return is_defined and item.__module__.startswith("tfxio_lite")


def packages(name: str, package: ModuleType) -> Iterator[tuple[str, ModuleType, dict[str, object]]]:
    """Yield this package and those that it exports, each with its other names."""
    # The top package keeps `beam` out of `__all__`, so that `import *` works without that extra.
    keys = sorted([*package.__all__, *(["beam"] if package is tfxio_lite else [])])
    exported = {f"{name}.{key}": getattr(package, key) for key in keys}
    inner = {key: item for key, item in exported.items() if inspect.ismodule(item)}
    yield name, package, {key: item for key, item in exported.items() if key not in inner}
    for key, item in inner.items():
        yield from packages(key, item)


def members(kind: type, public: dict[int, str]) -> list[str]:
    """List a class's members, with those of bases that have no page of their own."""
    if issubclass(kind, enum.Enum):
        return list(kind.__members__)
    bases = [base for base in kind.__mro__[1:] if is_ours(base)]
    shown = {part for base in bases if id(base) in public for part in base.__mro__}
    owners = [kind, *(base for base in bases if base not in shown)]
    fields = {*getattr(kind, "__dataclass_fields__", ()), *getattr(kind, "_fields", ())}
    keys = {key for owner in owners for key in vars(owner) if not key.startswith("_")} - fields
    # The rest stand for names of TFDS that we lack, and raise an error that says so.
    return sorted(key for key in keys if hasattr(kind, key))


def heading(text: str) -> str:
    return f"{text}\n{'=' * len(text)}\n\n"


def name_page(name: str, item: object, public: dict[int, str]) -> str:
    package, _, key = name.rpartition(".")
    # An orphan is left out of the sidebar, which would otherwise have hundreds of lines.
    page = f":orphan:\n\n{heading(key)}In :doc:`../{package}`.\n\n"
    if not is_ours(item):
        return page + f".. py:data:: {name}\n\n   ``{item!r:.300}``\n"
    page += f".. currentmodule:: {package}\n\n"
    if not inspect.isclass(item):
        return page + f".. autofunction:: {key}\n"
    page += f".. autoclass:: {key}\n"
    if listed := members(item, public):
        page += f"   :members: {', '.join(listed)}\n   :undoc-members:\n"
    bases = [f":doc:`{public[id(base)]}`" for base in item.__mro__[1:] if id(base) in public]
    if issubclass(item, Exception):
        bases += [f"`{base.__name__}`" for base in item.__mro__[1:-3] if not is_ours(base)]
    return page + (f"\n   Inherits from {', '.join(bases)}.\n" if bases else "")


def with_code_set_off(text: str) -> str:
    """Markdown lets a letter follow quoted code, as in a plural. Sphinx needs a mark between."""
    return re.sub(r"`[^`]+`(?=(\w)?)", lambda code: code[0] + (r"\ " if code[1] else ""), text)


def first_paragraph(item: object) -> str:
    paragraph = (inspect.getdoc(item) or "").partition("\n\n")[0]
    return with_code_set_off(" ".join(paragraph.split()))


def adapt_docstring(
    app: Sphinx, kind: str, name: str, item: object, options: object, lines: list[str]
) -> None:
    lines[:] = with_code_set_off("\n".join(lines)).split("\n")


def pages() -> Iterator[tuple[str, str]]:
    found = list(packages("tfxio_lite", tfxio_lite))
    # What has several names is described under the first.
    public: dict[int, str] = {}
    for _, _, names in found:
        for name, item in names.items():
            if is_ours(item):
                public.setdefault(id(item), name)

    for package_name, package, names in found:
        table = f"{heading(package_name)}{first_paragraph(package)}\n\n.. list-table::\n\n"
        for name, item in names.items():
            home = public.get(id(item), name)
            summary = first_paragraph(item) if is_ours(item) else ""
            table += f"   * - :doc:`{name.rpartition('.')[2]} <names/{home}>`\n     - {summary}\n"
            if home == name:
                yield f"names/{name}.rst", name_page(name, item, public)
        yield f"{package_name}.rst", table


def write_pages(app: Sphinx) -> None:
    folder = Path(app.srcdir, "api")
    (folder / "names").mkdir(parents=True, exist_ok=True)
    for stale in folder.rglob("*.rst"):
        stale.unlink()
    for name, text in pages():
        (folder / name).write_text(text, encoding="utf-8")


def setup(app: Sphinx) -> None:
    app.connect("builder-inited", write_pages)
    app.connect("autodoc-process-docstring", adapt_docstring, priority=0)
