"""The centres that a run starts from. None of them depends on the table's chunks."""

import operator
from functools import partial
from typing import Any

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
    part.check()
    # A row's draw depends on its place in the whole table alone.
    bits = np.random.PCG64([*stream, len(rounds)]).advance(part.first_row)
    draws = np.random.Generator(bits).random(len(part.rows.values))
    return Leaders.of(part, _race_after(rounds, stream, part).scores(part.rows, draws), count)


def _weigh(rounds: list[Floats], stream: Stream, part: Part) -> NDArray[np.float64]:
    race, part.seeding = _race_after(rounds, stream, part), None
    return race.weights(part.rows)


def _race_after(rounds: list[Floats], stream: Stream, part: Part) -> engine.Race:
    """A part that was kept measures its rows against the newest round alone."""
    # A pass that fails halfway leaves nothing behind.
    known, part.seeding = part.seeding, None
    done, race = 0, engine.Race()
    if known and known[0] == stream and known[1] <= len(rounds):
        _, done, race = known
    for drawn in rounds[done:]:
        race.add(part.rows, drawn)
    part.seeding = stream, len(rounds), race
    return race
