"""Random numbers by name: plain ones, and ones that cover their range evenly."""

import zlib
from functools import lru_cache
from statistics import NormalDist

import numpy as np

PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37)
"""A dimension takes one each. Further dimensions would gain nothing, and get plain random numbers."""
CELLS, SHUFFLED = 4096, 16
"""A dimension is cut into at least so many cells, and points are shuffled in blocks of so many."""


def generator(*name: int | str) -> np.random.Generator:
    """Each name has a stream of its own, so the order in which a rule reads its arms changes nothing."""
    return np.random.default_rng([zlib.crc32(str(part).encode()) for part in name])


@lru_cache(maxsize=1024)
def even_normals(name: str, start: int, size: int, dimensions: int, strands: int) -> np.ndarray:
    """Points `start` to `start + size` of a sequence of normal vectors, as (point, dimension).

    It interleaves `strands` independent Halton sequences, whose digits are scrambled. Each point is exactly
    normal, but a strand's points avoid one another. So a share that is counted on them settles with a third
    to a tenth of the points, and the differences between the strands say how far it has settled.
    """
    index, strand = np.divmod(np.arange(start, start + size), strands)
    # Sequences of two names would rise and fall together, so each takes its points in an order of its own.
    block, place = np.divmod(index, SHUFFLED)
    blocks = range(block[0], block[-1] + 1)
    shuffles = np.array(
        [generator(name, "order", b).random((strands, SHUFFLED)).argsort(axis=1) for b in blocks]
    )
    index = block * SHUFFLED + shuffles[block - block[0], strand, place]
    uniform = generator(name, start).random((size, dimensions))
    for dimension, prime in enumerate(PRIMES[:dimensions]):
        scrambler, digits = generator(name, "digits", dimension), index
        cell, cells = np.zeros(size, int), 1
        while cells < CELLS:
            orders = scrambler.random((strands, prime)).argsort(axis=1)
            digits, digit = np.divmod(digits, prime)
            cell, cells = cell * prime + orders[strand, digit], cells * prime
        uniform[:, dimension] = (cell + uniform[:, dimension]) / cells
    quantile = NormalDist().inv_cdf
    return np.reshape([quantile(u) for u in uniform.clip(1e-15, 1 - 1e-15).ravel().tolist()], uniform.shape)


@lru_cache(maxsize=64)
def contrasts(size: int) -> np.ndarray:
    """Helmert's orthonormal basis of the deviations from a mean, as (contrast, unit)."""
    rank = np.arange(1, size)[:, None]
    places = np.arange(size)
    return ((places < rank) - rank * (places == rank)) / np.sqrt(rank * (rank + 1))
