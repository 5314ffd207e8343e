"""The centres that a run starts from. None of them depends on the table's chunks."""

import operator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clustrs._arrays import Floats
from clustrs._clustrs import kmeans as engine
from clustrs._kmeans.rows import Rows
from clustrs.dask._leaders import Leaders
from clustrs.dask._parts import Part, Parts

_ROUNDS = 5
_FEWEST_DRAWN = 32
# The seed and the number of the start.
Stream = tuple[int, int]


def random_rows(parts: Parts, k: int, stream: Stream) -> Floats:
    """`k` different rows, drawn in proportion to their weights."""
    return _draw(parts, [], k, stream)


def scalable_plus_plus(parts: Parts, k: int, stream: Stream) -> Floats:
    """k-means|| (Bahmani and others, 2012), with a fixed number of draws in each round.

    Each round draws rows in proportion to their weighted squared distance from those drawn before.
    The drawn rows, each standing for those nearest to it, are then clustered in memory.
    """
    rounds = [random_rows(parts, 1, stream)]
    for _ in range(_ROUNDS):
        drawn = _draw(parts, rounds, max(k, _FEWEST_DRAWN), stream)
        if not len(drawn):
            break
        rounds = [*rounds, drawn]
    weights = parts.summarize(partial(_weigh, rounds, stream), operator.add, "weigh")
    candidates, weights = np.concatenate(rounds)[weights > 0], weights[weights > 0]
    if len(candidates) <= k:
        # The repeats run empty, and then take any distinct rows that were missed.
        return np.resize(candidates, (k, candidates.shape[1]))
    seed = int(np.random.SeedSequence(stream).generate_state(1)[0])
    return engine.fit(Rows(candidates, weights, parts.metric), k, seed=seed)[1]


def spss(parts: Parts, k: int, _: Stream) -> Floats:
    """SPSS's start looks at the rows in order, so the centres travel from part to part."""
    centres: list[Floats] = []
    for one in parts.one_by_one():
        centres = (
            one.summarize(partial(_continue_spss, centres, k), operator.add, "spss") or centres
        )
    return centres[0]


def _continue_spss(centres: list[Floats], k: int, part: Part) -> list[Floats]:
    part.check()
    values: Any = np.concatenate([*centres, part.rows.values[part.present]])
    if len(values) <= k:
        return [values]
    return [engine.fit(Rows(values, metric=part.rows.metric), k, init="spss", max_iterations=0)[1]]


def _draw(parts: Parts, rounds: list[Floats], count: int, stream: Stream) -> Floats:
    return parts.summarize(partial(_race, rounds, count, stream), Leaders.merge, "draw").values


def _race(rounds: list[Floats], count: int, stream: Stream, part: Part) -> Leaders:
    """The highest of weight over an exponential variate are a sample without replacement.

    That takes one pass, with no need for the total. Scores are the roots, which stay in range.
    """
    rows = part.rows
    # A row's variate depends on its place in the whole table alone.
    bits = np.random.PCG64([*stream, len(rounds)]).advance(part.first_row)
    variates = -np.log1p(-np.random.Generator(bits).random(len(rows.values)))
    weights = 1 if rows.weights is None else rows.weights
    scores = np.sqrt(weights / variates.clip(np.finfo(float).eps))
    if rounds:
        distances = _nearest_drawn(rounds, stream, part).distances
        scores *= distances if rows.metric == "euclidean" else np.sqrt(distances)
    else:
        part.check()
    return Leaders.of(part, scores, count)


def _weigh(rounds: list[Floats], stream: Stream, part: Part) -> NDArray[Any]:
    labels, part.seeding = _nearest_drawn(rounds, stream, part).labels, None
    return np.bincount(labels, part.rows.weights, sum(map(len, rounds))).astype(np.float64)


class _Nearest(NamedTuple):
    # The start's stream, and the rows that its first rounds drew.
    stream: Stream
    rounds: list[Floats]
    labels: NDArray[np.uint32]
    distances: NDArray[np.float64]


def _nearest_drawn(rounds: list[Floats], stream: Stream, part: Part) -> _Nearest:
    """Each row's nearest drawn row. A part that was kept measures only the newest round."""
    known: _Nearest | None = part.seeding
    if known is None or known.stream != stream or len(known.rounds) > len(rounds):
        known = _Nearest(stream, rounds[:1], *engine.nearest(part.rows, rounds[0]))
    for drawn in rounds[len(known.rounds) :]:
        labels, distances = engine.nearest(part.rows, drawn)
        labels += sum(map(len, known.rounds))
        labels = np.where(distances < known.distances, labels, known.labels)
        distances = np.minimum(distances, known.distances)
        known = _Nearest(stream, [*known.rounds, drawn], labels, distances)
    part.seeding = known
    return known
