"""A table's blocks as workers hold them between passes."""

# mypy: allow-untyped-calls

import threading
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import dask.array as da
import distributed
import numpy as np
from dask.sizeof import sizeof
from distributed.system import MEMORY_LIMIT
from numpy.typing import NDArray

from clustrs._arrays import as_doubles, as_floats
from clustrs._clustrs import kmeans as engine
from clustrs._clustrs.scaling import apply as apply_scaling
from clustrs._kmeans.rows import Rows
from clustrs._tables.scaling import Scaling
from clustrs.dask._tasks import LazyArray, aligned, as_task, first_rows, summarize

# Dask starts to spill at 0.6 of a worker's limit.
_SHARE_OF_MEMORY_TO_KEEP = 0.5


class Part:
    """One block of rows, with whatever makes the next pass over it cheaper.

    No result depends on those caches, so Dask may spill, move or lose a part at any time: only the
    rows are pickled.
    """

    def __init__(self, rows: Rows, first_row: int, nbytes: int) -> None:
        weights = None if rows.weights is None else as_doubles(rows.weights, "weights")
        self.rows = Rows(as_floats(rows.values, "the table"), weights, rows.metric)
        self.first_row, self.nbytes = first_row, nbytes
        self.lock = threading.Lock()
        # The start that is being seeded, and its race after so many rounds.
        self.seeding: tuple[object, int, engine.Race] | None = None

    def __reduce__(self) -> tuple[type[Self], tuple[Rows, int, int]]:
        return type(self), (self.rows, self.first_row, self.nbytes)

    @cached_property
    def block(self) -> engine.Block:
        return engine.Block(self.rows)

    @cached_property
    def present(self) -> NDArray[np.bool_] | slice:
        """Picks the rows of positive weight, which are those that `block` reports on."""
        weights = self.rows.weights
        return slice(None) if weights is None or weights.all() else weights != 0

    def check(self) -> None:
        """Fail if a row cannot be used, before it is mixed with other parts' rows."""
        _ = self.block


sizeof.register(Part, lambda part: part.nbytes)


@dataclass(frozen=True, eq=False)
class Parts:
    """All the parts of a table: an array that has a `Part` in place of each block."""

    array: LazyArray
    metric: str
    nbytes: int

    @classmethod
    def of(
        cls, table: LazyArray, weights: LazyArray | None, metric: str, scaling: Scaling, k: int
    ) -> Self:
        cell_bytes = 4 if table.dtype == np.float32 and scaling.scales is None else 8
        # The cells, their 16-bit copy, and the labels, bounds and weights.
        row_bytes = (cell_bytes + 2) * table.shape[1] + 48 + k // 4
        array = da.blockwise(
            *(partial(_prepare, metric, scaling, row_bytes), "i", table, "ij"),
            *(first_rows(table), "i", weights, None if weights is None else "i"),
            adjust_chunks={"i": 1},
            align_arrays=False,
            # There is one block across, which joining would copy.
            concatenate=False,
            # Calls at the same time must not share the caches.
            name=f"clustrs-part-{uuid.uuid4().hex}",
            meta=np.empty(0, object),
        )
        return cls(array, metric, row_bytes * len(table))

    def fit_in_memory(self) -> bool:
        try:
            client = distributed.get_client()
        except ValueError:
            memory = MEMORY_LIMIT
        else:
            memory = sum(client.run(_memory_limit, on_error="ignore").values())
        return bool(self.nbytes <= _SHARE_OF_MEMORY_TO_KEEP * memory)

    def kept(self) -> Self:
        """With each part held by a worker, for as long as the result is referred to."""
        return replace(self, array=self.array.persist())

    def one_by_one(self) -> Iterator[Self]:
        return (replace(self, array=block) for block in self.array.blocks)

    def summarize[Summary](
        self,
        measure: Callable[[Part], Summary | None],
        merge: Callable[[Summary, Summary], Summary],
        name: str,
    ) -> Summary:
        """One pass over the parts that have rows."""
        return summarize(self.array, partial(_visit, measure), merge, name)


def _prepare(
    metric: str, scaling: Scaling, row_bytes: int, across: Any, start: NDArray[Any], weights: Any
) -> Part | None:
    [block] = across
    if not len(block):
        return None
    with as_task(int(start[0])):
        if scaling.scales is not None:
            block = apply_scaling(as_floats(block, "the table"), aligned(scaling.scales))
        part = Part(Rows(block, weights, metric), int(start[0]), row_bytes * len(block))
        if weights is not None:
            part.check()
            if not weights.all():
                # The rows of weight 0 get labels too.
                engine.Block(part.rows._replace(weights=None))
    return part


def _visit(measure: Callable[[Part], Any], part: Part | None) -> Any:
    if part is None:
        return None
    with part.lock, as_task(part.first_row):
        return aligned(measure)(part)


def _memory_limit(dask_worker: distributed.Worker) -> int:
    return int(dask_worker.memory_manager.memory_limit or MEMORY_LIMIT)
