"""A pilot that holds the rows of a DataFrame, for tests of what rules make of stored runs."""

import json

import numpy as np
import pandas as pd

from pytest_prereg import load

RULE = """\
import numpy as np
import pytest
from pytest_prereg import figure, stats

@pytest.mark.prereg("demo", "H1")
def test_it(runs):
    assert {claim}
"""


def write_rule(lab, claim):
    lab.write("prereg/test_demo.py", RULE.format(claim=claim))


def pilot(lab, frame, table, *options, **more):
    """Imports `frame` as the table `t`, which `table` describes, and gives a rule's `runs`."""
    plan = {
        "frozen": ["prereg/test_demo.py"],
        "seeds": sorted(set(frame.seed.tolist())),
        "arms": {arm: {} for arm in frame.arm},
        "outputs": {"t": table},
        "hypotheses": {"H1": {"kind": "hypothesis", "claim": "A claim."}},
    }
    lab.write("hypotheses.yaml", json.dumps({"studies": {"demo": plan | more}}))
    write_rule(lab, f"runs.mean({next(iter(table['values']))!r}, {frame.arm.iloc[0]!r}) > 0")
    lab.write("tables/t.csv", frame.to_csv(index=False))
    lab.prereg("import", "demo", "tables", "--as", "pilot", *options, status=0)
    return load("demo", runs="pilot", root=lab.root)


def rows_of(**columns):
    """Long rows from arrays of arms × seeds × questions. The arms are a, b and so on."""

    arrays = dict(zip(columns, np.broadcast_arrays(*columns.values()), strict=True))
    arm, seed, question = np.indices(next(iter(arrays.values())).shape).reshape(3, -1)
    keys = {"arm": np.array(list("abcd"))[arm], "seed": seed, "question": question}
    return pd.DataFrame(keys | {name: array.ravel() for name, array in arrays.items()})
