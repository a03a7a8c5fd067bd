"""Class labels: names for the builder, integers for the model."""

import operator
from collections.abc import Iterable
from typing import Any

from tfxio_lite.datasets.features.tensors import Doc, Tensor
from tfxio_lite.errors import ArgumentError, DataError, unknown_name, whole_number
from tfxio_lite.storage.filesystems import resolve
from tfxio_lite.typing import PathText

_UNLABELLED = -1


class ClassLabel(Tensor):
    """An int64 below `num_classes`, or -1 for none. A builder may yield the class's name.

    Args:
        num_classes: how many classes there are, if they have no names.
        names: the classes' names, in the order of their numbers.
        names_file: a file with one name on each line.
        doc: what the feature means, as text or a `Documentation`.

    Raises:
        ArgumentError: more than one of the first three is given, or a name comes twice.

    >>> label = ClassLabel(names=["cat", "dog"])
    >>> label.str2int("dog"), label.int2str(0), label.num_classes
    (1, 'cat', 2)
    """

    def __init__(
        self,
        *,
        num_classes: int | None = None,
        names: Iterable[str] | None = None,
        names_file: PathText | None = None,
        doc: Doc = None,
    ) -> None:
        super().__init__(shape=(), dtype="int64", doc=doc)
        if sum(given is not None for given in (num_classes, names, names_file)) > 1:
            raise ArgumentError("Give a ClassLabel one of num_classes, names and names_file.")
        self._num_classes: int | None = None
        self._names: list[str] | None = None
        self._numbers: dict[str, int] = {}
        if names_file is not None:
            lines = resolve(names_file).read_bytes().decode().split("\n")
            names = [line.strip() for line in lines if line.strip()]
        if names is not None:
            self.names = names
        elif num_classes is not None:
            self.num_classes = num_classes

    @property
    def num_classes(self) -> int | None:
        """How many classes there are, or None until that is set."""
        return self._num_classes

    @num_classes.setter
    def num_classes(self, count: int) -> None:
        count = whole_number("num_classes", count, 0)
        if self._num_classes not in (None, count):
            raise ArgumentError(f"This ClassLabel has {self._num_classes} classes, not {count}.")
        self._num_classes = count

    @property
    def names(self) -> list[str]:
        """The classes' names, in the order of their numbers. They can be set once."""
        return self._names or [str(number) for number in range(self._num_classes or 0)]

    @names.setter
    def names(self, names: Iterable[str]) -> None:
        if isinstance(names, str):
            raise ArgumentError(f"names must be a list of names, not the string {names!r:.60}.")
        names = [name.decode() if isinstance(name, bytes) else str(name) for name in names]
        if self._names not in (None, names):
            raise ArgumentError(f"This ClassLabel already has other names: {self._names!r:.200}.")
        numbers = {name: number for number, name in enumerate(names)}
        if len(numbers) < len(names):
            twice = next(name for number, name in enumerate(names) if numbers[name] != number)
            raise ArgumentError(f"The class name {twice!r} is duplicated. Make each one unique.")
        self.num_classes = len(names)
        self._names, self._numbers = names, numbers

    def str2int(self, str_value: str) -> int:
        """Return a class's number.

        Args:
            str_value: the class's name, or its number as text if classes have no names.

        Raises:
            UnknownNameError: there is no such class.
        """
        if str_value in self._numbers:
            return self._numbers[str_value]
        is_number = self._names is None and str(str_value).isdecimal()
        if is_number and int(str_value) < (self._num_classes or 0):
            return int(str_value)
        raise unknown_name("class", str_value, self.names)

    def int2str(self, int_value: int) -> str:
        """Return a class's name, or its number as text if classes have no names.

        Args:
            int_value: the class's number.

        Raises:
            ArgumentError: there is no such class.
        """
        if not 0 <= int_value < (self._num_classes or 0):
            raise ArgumentError(f"There is no class {int_value} among {self._num_classes}.")
        return self._names[int_value] if self._names else str(int(int_value))

    def encode_example(self, example_data: object) -> int:
        """Return the class's number.

        Args:
            example_data: its name or number, or -1 for none.

        Raises:
            DataError: there is no such class, or the classes are not known yet.
        """
        if self._num_classes is None:
            raise DataError("its classes are unknown. Set its `names` or `num_classes` first.")
        if isinstance(example_data, bytes):
            example_data = example_data.decode(errors="replace")
        if isinstance(example_data, str):
            try:
                return self.str2int(example_data)
            except KeyError as error:
                raise DataError(str(error)) from None
        number = _as_integer(example_data)
        if not _UNLABELLED <= number < self._num_classes:
            raise DataError(f"there is no class {number} among {self._num_classes}. None is -1.")
        return number

    def _shown_details(self) -> str:
        return f", num_classes={self._num_classes}"


def _as_integer(label: Any) -> int:
    try:
        return operator.index(label)
    except TypeError:
        try:
            if label == int(label):
                return int(label)
        except (TypeError, ValueError, OverflowError):
            pass
    raise DataError(f"{label!r:.60} is neither a class's name nor its number.")
