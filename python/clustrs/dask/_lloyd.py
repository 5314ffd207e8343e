"""Drives the engine's per-block step: centres go out, and each cluster's mean comes back."""

import time
from contextlib import closing
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clustrs._arrays import Floats
from clustrs._clustrs import kmeans as engine
from clustrs._kmeans.rows import Rows
from clustrs._options import open_display
from clustrs.dask._leaders import Leaders
from clustrs.dask._parts import Part, Parts


class Run(NamedTuple):
    centres: NDArray[np.float64]
    inertia: float
    sizes: NDArray[np.intp]
    weights: NDArray[np.float64]
    n_iter: int
    converged: bool


class _Totals(NamedTuple):
    weights: NDArray[np.float64]
    # Not sums, so that the mean of equal rows is exactly that row.
    means: NDArray[np.float64]
    # 0 unless it was asked for.
    inertia: float

    def merge(self, other: _Totals) -> _Totals:
        merged = engine.merge_means((self.weights, self.means), (other.weights, other.means))
        return _Totals(*merged, self.inertia + other.inertia)


def lloyd(parts: Parts, start: Floats, max_iter: int, tol: float) -> Run:
    """Stops by the rules of `clustrs.kmeans`.

    A part that was made again cannot tell which labels have changed, so the sign that none has is
    that no centre moves.
    """
    centres = engine.next_centres(start, parts.metric)
    n_iter, converged, last_inertia, started = 0, False, np.inf, time.monotonic()
    with closing(open_display()) as display:
        while n_iter < max_iter and not converged:
            display.update("k-means", n_iter / max_iter, time.monotonic() - started)
            n_iter += 1
            totals = parts.summarize(partial(_step, centres, tol > 0), _Totals.merge, "step")
            if not totals.weights.all() and (filled := _fill_empty(parts, centres, totals)):
                centres, last_inertia = _moved(centres, filled, parts.metric), np.inf
                continue
            moved = _moved(centres, totals, parts.metric)
            has_stalled = tol > 0 and last_inertia - totals.inertia < tol * last_inertia
            converged = n_iter > 1 and (has_stalled or np.array_equal(moved, centres))
            if not converged:
                centres, last_inertia = moved, totals.inertia
    totals, sizes = parts.summarize(partial(_report, centres), _merge_reports, "report")
    is_settled = n_iter > 0 and np.array_equal(_moved(centres, totals, parts.metric), centres)
    return Run(centres, totals.inertia, sizes, totals.weights, n_iter, converged or is_settled)


def _moved(centres: NDArray[np.float64], totals: _Totals, metric: str) -> NDArray[np.float64]:
    return engine.next_centres(centres, metric, (totals.weights, totals.means))


def _step(centres: NDArray[np.float64], with_inertia: bool, part: Part) -> _Totals:
    return _Totals(*part.block.step(centres)[0], part.block.inertia() if with_inertia else 0.0)


def _report(centres: NDArray[np.float64], part: Part) -> tuple[_Totals, NDArray[np.intp]]:
    totals, labels = _step(centres, True, part), part.block.labels()
    if len(labels) < len(part.rows.values):
        labels = engine.predict(part.rows, centres)
    return totals, np.bincount(labels, minlength=len(centres))


def _merge_reports(
    first: tuple[_Totals, NDArray[np.intp]], second: tuple[_Totals, NDArray[np.intp]]
) -> tuple[_Totals, NDArray[np.intp]]:
    return first[0].merge(second[0]), first[1] + second[1]


def _fill_empty(parts: Parts, centres: NDArray[np.float64], totals: _Totals) -> _Totals | None:
    """The totals once each empty cluster has taken a row, or None if none can."""
    farthest, sizes = parts.summarize(partial(_farthest, centres), _merge_farthest, "farthest")
    if not len(farthest.values):
        return None
    labels = engine.predict(Rows(farthest.values, metric=parts.metric), centres)
    candidates = list(zip(labels.tolist(), farthest.scores.tolist(), strict=True))
    taken = engine.refill(candidates, sizes.tolist(), parts.metric)
    if not taken:
        return None
    moves = {int(farthest.positions[rank]): cluster for rank, cluster in taken}
    return parts.summarize(partial(_step_moving, centres, moves), _Totals.merge, "step")


def _farthest(centres: NDArray[np.float64], part: Part) -> tuple[Leaders, NDArray[np.intp]]:
    part.block.step(centres)
    distances = np.zeros(len(part.rows.values))
    distances[part.present] = part.block.distances()
    # Each cluster either takes one row or withholds one, so k rows are enough.
    k = len(centres)
    return Leaders.of(part, distances, k), np.bincount(part.block.labels(), minlength=k)


def _merge_farthest(
    first: tuple[Leaders, NDArray[np.intp]], second: tuple[Leaders, NDArray[np.intp]]
) -> tuple[Leaders, NDArray[np.intp]]:
    return first[0].merge(second[0]), first[1] + second[1]


def _step_moving(centres: NDArray[np.float64], moves: dict[int, int], part: Part) -> _Totals:
    """A step in which each row among `moves` is alone in the cluster given there."""
    shifted = ((row - part.first_row, cluster) for row, cluster in moves.items())
    own = [(row, cluster) for row, cluster in shifted if 0 <= row < len(part.rows.values)]
    return _Totals(*part.block.step(centres, own)[0], 0.0)
