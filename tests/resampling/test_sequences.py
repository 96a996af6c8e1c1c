"""Evenly spread numbers are normal, more even than random ones, and independent of those of another name."""

import numpy as np

from pytest_prereg.resampling.sequences import even_normals


def test_a_share_settles_sooner_than_on_random_numbers():
    shares = [(even_normals(str(name), 0, 512, 3, 8).sum(axis=1) < 0).mean() for name in range(30)]
    assert abs(np.mean(shares) - 0.5) < 0.01 and np.var(shares) < 0.25 / 512 / 2


def test_sequences_of_two_names_are_uncorrelated():
    one, other = (even_normals(name, 0, 2000, 4, 1) for name in ("one", "other"))
    assert np.abs(one.T @ other / 2000).max() < 0.08
