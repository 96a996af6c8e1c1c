"""Seeds that are drawn from a freeze, so that nobody can have tried them before it."""

import hashlib
from functools import lru_cache
from itertools import count

LOWEST, HIGHEST = 10_000_000, 2**31 - 1
"""Clear of the seeds that people type and that rehearsals use, and small enough for any generator."""


@lru_cache(maxsize=64)
def drawn_seeds(origin: str, run_set: str, number: int) -> tuple[int, ...]:
    """Sorted, distinct seeds.

    Arms that draw as many get the same ones, and an arm that draws more has those too.
    """
    seeds: set[int] = set()
    attempts = count()
    while len(seeds) < number:
        digest = hashlib.sha256(f"{origin} {run_set} {next(attempts)}".encode()).digest()
        seeds.add(LOWEST + int.from_bytes(digest) % (HIGHEST - LOWEST + 1))
    return tuple(sorted(seeds))
