"""Whether a program written against one line of `api.txt` still works against another.

A line is `name(parameters)`, `name is a Base, Base` for an error, or a bare name or flag.
"""

import ast
import re
from inspect import Parameter

_BY_POSITION = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_BY_NAME = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
_CATCH_ALL = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def subject_of(line):
    return re.split(r"\(| is a ", line, maxsplit=1)[0]


def breaks(released, current):
    """Return what would no longer work. `current` is None where the name is gone."""
    if current is None:
        return ["it is gone"]
    if "(" in released and "(" not in current:
        return ["it cannot be called"]
    if "(" in current:
        return list(_broken_calls(_parameters(released), _parameters(current)))
    lost = _bases(released) - _bases(current)
    return [f"`except {base}` no longer catches it" for base in sorted(lost)]


def _bases(line):
    return set(line.partition(" is a ")[2].split(", ")) - {"", "root"}


def _parameters(line):
    """Each default is its text."""
    listed = line.removeprefix(subject_of(line)) or "()"
    listed = re.sub(r"<([\w.]+): [^>]*>", r"\1", listed)  # An enum's repr is not Python.
    parsed = ast.parse(f"def f{listed}: pass").body[0].args
    positional = [*parsed.posonlyargs, *parsed.args]
    defaults = dict(zip(reversed(positional), reversed(parsed.defaults), strict=False))
    defaults.update(zip(parsed.kwonlyargs, parsed.kw_defaults, strict=True))
    by_kind = {
        Parameter.POSITIONAL_ONLY: parsed.posonlyargs,
        Parameter.POSITIONAL_OR_KEYWORD: parsed.args,
        Parameter.VAR_POSITIONAL: [parsed.vararg],
        Parameter.KEYWORD_ONLY: parsed.kwonlyargs,
        Parameter.VAR_KEYWORD: [parsed.kwarg],
    }
    return [
        Parameter(node.arg, kind, default=_text_of(defaults.get(node)))
        for kind, nodes in by_kind.items()
        for node in filter(None, nodes)
    ]


def _text_of(default):
    return Parameter.empty if default is None else ast.unparse(default)


def _broken_calls(released, current):
    successors = [_successor(old, place, current) for place, old in enumerate(released)]
    for old, new in zip(released, successors, strict=True):
        if new is None:
            yield f"{old} is gone, or cannot be passed as it was"
        elif old.default is not Parameter.empty and new.default != old.default:
            yield f"the default of {old.name} has changed"
    for new in current:
        is_required = new.default is Parameter.empty and new.kind not in _CATCH_ALL
        if is_required and new not in successors:
            yield f"{new.name} is new, and has no default"


def _successor(old, place, current):
    """Return the parameter that receives what released calls passed to `old`."""
    candidates = current
    if old.kind in (*_BY_POSITION, Parameter.VAR_POSITIONAL):
        kinds = _BY_POSITION if old.kind in _BY_POSITION else (old.kind,)
        candidates = [new for new in current[place : place + 1] if new.kind in kinds]
    if old.kind in _BY_NAME:
        candidates = [new for new in candidates if new.name == old.name and new.kind in _BY_NAME]
    if old.kind == Parameter.VAR_KEYWORD:
        candidates = [new for new in candidates if new.kind == old.kind]
    return candidates[0] if candidates else None
