"""The names along one side of a table."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from clustrs._extras import require

_SHOWN = 5


@dataclass(frozen=True, eq=False)
class Names:
    """Row or column names. A side that has none is numbered from 0."""

    # A range when there are no names. A pandas index is kept whole, with its levels and type.
    values: Sequence[Any]
    title: Hashable = None
    # Whether they are a pandas index, by which even the default numbers identify their rows.
    indexed: bool = False
    # For names that came from a column of a pandas frame, that frame's index.
    index: Names | None = None

    @classmethod
    def numbered(cls, count: int) -> Self:
        return cls(range(count))

    @classmethod
    def from_index(cls, index: Any) -> Self:
        """From a pandas index. The default one, 0 to n - 1, counts as no names."""
        default = type(index).__name__ == "RangeIndex" and (index.start, index.step) == (0, 1)
        return cls(range(len(index)) if default else index, index.name, indexed=True)

    @classmethod
    def coerce(cls, names: Names | Iterable[Any] | None, count: int) -> Names:
        """From whatever a caller gave as the names of `count` things."""
        if names is None:
            return cls.numbered(count)
        if isinstance(names, str):
            raise TypeError(f"names must be {count} names here, not the one string {names!r}")
        if not isinstance(names, Names):
            names = cls.from_index(names) if hasattr(names, "nlevels") else cls(as_list(names))
        if len(names) != count:
            raise ValueError(f"names has {len(names)} entries, but {count} are needed")
        return names

    @property
    def given(self) -> bool:
        return not isinstance(self.values, range)

    def __len__(self) -> int:
        return len(self.values)

    def to_list(self) -> list[Any]:
        return as_list(self.values)

    def as_plain(self) -> Names:
        """The same, with no pandas object for a result to hold on to."""
        return replace(self, values=self.to_list() if self.given else self.values, index=None)

    def to_text(self) -> list[str]:
        """One string for each name. The levels of a MultiIndex are joined by ``-``."""
        return [
            "-".join(map(str, name)) if isinstance(name, tuple) else str(name)
            for name in self.to_list()
        ]

    def to_pandas(self) -> Any:
        if hasattr(self.values, "nlevels"):
            return self.values
        return require("pandas", "tables").Index(self.values, name=self.title)

    def quote(self, position: int) -> str:
        """The name at `position`, as a message shows it."""
        names = self.to_list()
        shown = repr(names[position])
        return shown if names.count(names[position]) < 2 else f"{shown} (position {position})"

    def positions_of(self, wanted: Names, what: str) -> NDArray[np.intp] | None:
        """Where each of `wanted` stands here, or None if they already correspond one to one.

        Unless both sides have names, they correspond by position. `what` says what these are the
        names of, such as ``"the columns of new_rows"``.
        """
        if wanted.index is not None and self._follows_index(wanted, wanted.index, what):
            return self.positions_of(wanted.index, what)
        if not self._comparable(wanted, what):
            if len(self) != len(wanted):
                raise ValueError(f"{what} number {len(self)}, but {len(wanted)} are needed")
            return None
        have, want = self.to_list(), wanted.to_list()
        if have == want:
            return None
        position = {name: index for index, name in enumerate(have)}
        if absent := [name for name in want if name not in position]:
            raise ValueError(f"{what} lack {listing(absent)}; they are {listing(have)}")
        needed = set(want)
        if repeated := duplicates(want) or [name for name in duplicates(have) if name in needed]:
            raise ValueError(
                f"{what} cannot be matched by name, because of the duplicate {listing(repeated)}; "
                "make the names unique, or keep the original order"
            )
        return np.array([position[name] for name in want], np.intp)

    def _comparable(self, wanted: Names, what: str) -> bool:
        if self.given == wanted.given:
            return self.given
        # A frame with the default index, and the same frame shuffled or filtered.
        has_title = self.title is not None and self.title == wanted.title
        if not ((self.indexed and wanted.indexed) or has_title):
            return False
        if not set(wanted.values) <= set(self.values):
            return False
        if self.title != wanted.title and self.to_list() != wanted.to_list():
            raise ValueError(
                f"the index of {what} is called {self.title!r} and the table's {wanted.title!r}; "
                "give both one name to match by them, or pass an array to match by position"
            )
        return True

    def _follows_index(self, wanted: Names, index: Names, what: str) -> bool:
        """Whether these go with the `index` of the frame in which `wanted` is a column."""
        if not self.indexed or (self.title is not None and self.title == wanted.title):
            return False
        have = set(self.values)
        if not have.issuperset(index.values):
            return False
        if (self.given, self.to_list()) == (index.given, index.to_list()):
            return True
        if self.given and have.issuperset(wanted.values) and wanted.to_list() != index.to_list():
            raise ValueError(
                f"the index of {what} fits both the table's index and its column {wanted.title!r}; "
                f"call .rename_axis({wanted.title!r}) if it holds those names, or pass an array"
            )
        if not self.given and have == set(index.values) and self.to_list() != index.to_list():
            raise ValueError(
                f"the table's index is out of order, but that of {what} is not; pass "
                ".loc[table.index] to match them by it, or an array to match them by position"
            )
        return self.given or len(self) != len(index)


def names_along(vector: Any) -> Names:
    """The index of a pandas Series. Any other vector has no names."""
    index = getattr(vector, "index", None)
    return Names.from_index(index) if hasattr(index, "nlevels") else Names.numbered(len(vector))


def as_list(values: Any) -> list[Any]:
    """Plain Python objects from a NumPy, pandas, polars or Arrow vector, or any iterable."""
    for method in ("to_pylist", "tolist"):
        if hasattr(values, method):
            return list(getattr(values, method)())
    return list(values)


def duplicates(names: Sequence[Any]) -> list[Any]:
    last = {name: index for index, name in enumerate(names)}
    return list(dict.fromkeys(name for index, name in enumerate(names) if last[name] != index))


def listing(names: Sequence[Any]) -> str:
    """The first few of `names`, for a message or a repr."""
    more = f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else ""
    return ", ".join(map(repr, as_list(names[:_SHOWN]))) + more
