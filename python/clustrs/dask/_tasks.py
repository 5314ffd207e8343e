"""How the extension runs inside a Dask task, and how the blocks' results come together."""

# mypy: allow-untyped-calls

import copy
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import NDArray

from clustrs._clustrs import runtime

# Dask's collections are mostly untyped.
type LazyArray = Any

# Fixed, like the order of the merges, so that the bits never depend on the workers.
_FAN_IN = 16


@contextmanager
def as_task(first_row: int = 0, side: str = "row") -> Iterator[None]:
    """Keep to one core, since Dask runs a task on each, and count an error's row from the top."""
    was_serial = runtime.set_serial(True)
    try:
        yield
    except ValueError as error:
        position = re.compile(rf"(?<=\b{side} )\d+\b")
        error.args = (position.sub(lambda row: str(first_row + int(row[0])), str(error)),)
        raise
    finally:
        runtime.set_serial(was_serial)


def aligned[Received](received: Received) -> Received:
    """Arrays that come over the network may be misaligned, and their copies are not."""
    return copy.deepcopy(received)


def first_rows(table: LazyArray) -> LazyArray:
    """Where each block of rows starts, as an array with one number in each block."""
    return da.from_array(np.cumsum([0, *table.chunks[0][:-1]]), chunks=1)


def summarize[Summary](
    blocks: LazyArray,
    measure: Callable[[Any], Summary | None],
    merge: Callable[[Summary, Summary], Summary],
    name: str,
) -> Summary:
    """Measure each block and merge the results in order. None stands for a block with no rows."""
    total = da.reduction(
        blocks,
        chunk=partial(_measure, measure),
        aggregate=partial(_merge, merge),
        split_every={0: _FAN_IN},
        axis=0,
        keepdims=True,
        concatenate=False,
        name=f"clustrs-{name}",
        dtype=object,
        meta=np.empty((0,) * blocks.ndim, object),
    )
    summary: Summary = aligned(total.compute().item())
    return summary


def _measure(measure: Callable[[Any], Any], block: Any, **_: Any) -> NDArray[Any]:
    return _boxed(measure(block))


def _merge(merge: Callable[[Any, Any], Any], boxes: Any, **_: Any) -> NDArray[Any]:
    found = [summary for summary in np.ravel(boxes) if summary is not None]
    return _boxed(reduce(merge, aligned(found)) if found else None)


def _boxed(summary: Any) -> NDArray[Any]:
    box = np.empty(1, object)
    box[0] = summary
    return box
