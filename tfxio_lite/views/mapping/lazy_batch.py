"""The dict that a batched function is given. Tensors that it never reads are not decoded."""

from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any

Key = str | int
UNREAD = object()


class LazyBatch(dict[Key, Any]):
    """A real dict, for libraries that check. Each value is made when it is first looked up.

    Attributes:
        given: the values that were made.
    """

    def __init__(self, keys: Iterable[Key], make: Callable[[Key], object]) -> None:
        super().__init__(dict.fromkeys(keys, UNREAD))
        self._make = make
        self.given: dict[Key, object] = {}

    def __getitem__(self, key: Key) -> Any:
        value = super().__getitem__(key)
        if value is UNREAD:
            self[key] = self.given[key] = value = self._make(key)
        return value

    def __missing__(self, key: Key) -> None:
        raise KeyError(f"{key} (the batch has {', '.join(map(str, self)):.300})")

    def __iter__(self) -> Iterator[Key]:
        # With this method overridden, `dict(batch)` and `{**batch}` go through `__getitem__`.
        return super().__iter__()

    # Those of `dict` would hand out the placeholder.
    items, values = Mapping.items, Mapping.values  # type: ignore[assignment]
    popitem, setdefault = MutableMapping.popitem, MutableMapping.setdefault  # type: ignore[assignment]

    def get(self, key: Key, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def pop(self, key: Key, *default: Any) -> Any:
        self.get(key)
        return super().pop(key, *default)

    def copy(self) -> dict[Key, Any]:
        return dict(self)

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[type, tuple[dict[Key, Any]]]:
        return dict, (dict(self),)
