"""A draft study made from given numbers, on which any rules can be tried."""

import json
from textwrap import indent

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pytest_prereg.resampling import firmness_of

HEAD = "import numpy as np\nimport pytest\nfrom pytest_prereg import decide, figure, found, stats\n"
KEYS = {"step": "number", "split": "text", "data": "text", "passage": "number", "question": "number"}


class Trial:
    """`arms` gives each arm's columns, with `seed` if not 1, 2, 3 and so on. They become the set `pilot`."""

    def __init__(self, lab, arms, *, tables=None, planned=None, shuffle=False, **plan):
        self.lab, self.plan = lab, plan
        frames = [pd.DataFrame(columns).assign(arm=arm) for arm, columns in arms.items()]
        frames = [one if "seed" in one else one.assign(seed=one.index + 1) for one in frames]
        tables = {"runs": pd.concat(frames)} | (tables or {})
        seeds = {one["arm"][0]: one["seed"].tolist() for one in frames} | (planned or {})
        self.plan |= {
            "frozen": ["prereg/test_demo.py"],
            "arms": {arm: {"seeds": list(one)} for arm, one in seeds.items()},
            "outputs": {name: self._table(rows) for name, rows in tables.items()},
        }
        self.write("assert runs.compare('y', 'a', 'b') > 0")
        (lab.root / "tables").mkdir()
        for name, rows in tables.items():
            rows = rows.sample(frac=1, random_state=0) if shuffle else rows
            rows.to_csv(lab.root / "tables" / f"{name}.csv", index=False)
        lab.prereg("import", "demo", "tables", "--as", "pilot", status=0)

    @staticmethod
    def _table(rows):
        keys = {key: kind for key, kind in KEYS.items() if key in rows}
        values = [column for column in rows if column not in ("arm", "seed", *keys)]
        return {"keys": keys, "values": values, "infinite": [v for v in values if np.isinf(rows[v]).any()]}

    def write(self, *criteria, **entry):
        """Make these the bodies of the criteria of the one entry, H1."""
        hypotheses = {"H1": {"kind": "hypothesis", "claim": "A claim."} | entry}
        self.lab.write(
            "hypotheses.yaml", json.dumps({"studies": {"demo": self.plan | {"hypotheses": hypotheses}}})
        )
        rules = (
            f'@pytest.mark.prereg("demo", "H1")\ndef test_{i}(runs):\n{indent(body, "    ")}\n'
            for i, body in enumerate(criteria)
        )
        self.lab.write("prereg/test_demo.py", HEAD + "".join(rules))
        return self

    def firmness(self, *criteria, resamples=1000, **entry):
        return firmness_of(self.write(*criteria, **entry).lab.score("pilot"), resamples=resamples)["H1"]

    def command(self, name, *options, status=0):
        """Run `firmness` or `power`."""
        which = "--runs" if name == "firmness" else "--pilot"
        done = self.lab.prereg(name, "demo", which, "pilot", "--json", "out.json", *options, status=status)
        if not status:
            done.json = json.loads((self.lab.root / "out.json").read_text(encoding="utf-8"))
            assert max(map(len, done.output.splitlines())) <= 100
        return done


@pytest.fixture(scope="session")
def trial(tmp_path_factory, new_lab):
    return lambda arms, **more: Trial(new_lab(tmp_path_factory.mktemp("trial")), arms, **more)


@pytest.fixture(scope="session")
def recurs():
    def chance(values, bound):
        """That a new mean falls on the same side of `bound`, by Student's predictive distribution."""
        return stats.t.cdf(abs(np.mean(values) - bound) / stats.sem(values) / np.sqrt(2), len(values) - 1)

    return chance
