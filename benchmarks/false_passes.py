"""Measures the false passes of rules that are known to be sound or unsound, and what each costs.

python -m benchmarks.false_passes [WORD...]

With words, only the rules whose names hold one of them. The labels are a model's, from statistical theory.
"""

# ruff: noqa: E501 (a rule stays on one line)

import json
import sys
import tempfile
from pathlib import Path
from time import process_time

from pytest_prereg import Project
from pytest_prereg.resampling import false_passes_of
from pytest_prereg.storage.format import FalsePass

HEAD = """\
import numpy as np
import pytest
from scipy.stats import ttest_1samp, ttest_ind
from pytest_prereg import decide, figure, stats

RIVALS = ["new", *"bcdefgh"]

def gains(runs, column="y"):
    return [runs.compare(column, arm, "base") for arm in RIVALS]

def asked(runs):
    return runs.over("question")

def missed_by(runs, arm):
    questions = asked(runs)
    hardest = np.argsort(questions.values("right", arm))[:50]
    return questions.where(question=np.array(questions.units(arm))[hardest].tolist())

def never_right(runs, arm):
    questions = asked(runs)
    return questions.where(question=np.array(questions.units(arm))[questions.values("right", arm) <= 0.3])

def log_y(runs, arm):
    return np.log(runs.values("y", arm))

def best_step(runs, arm):
    return runs.values("loss", arm, by="step").max(axis=1)

def our_best_step(runs, arm):
    return runs.values("loss", arm, by="step")[:, slice(None) if arm == "new" else slice(-1, None)].max(axis=1)

def cut(runs, column="y", arm="new"):
    return runs.compare(column, arm, "base") / (1 - runs.mean(column, "base"))

def gap_closed(runs, arm):
    return runs.compare("y", arm, "base") / runs.compare("y", "h", "base")

def splits(runs):
    return [runs.where(split=split) for split in ("val", "test", "shifted", "noisy", "long")]

def best_on_z(runs):
    return max(RIVALS, key=lambda arm: runs.mean("z", arm).value)

def correlation(a, b):
    return np.corrcoef(a, b)[0, 1]
"""
OUTPUTS = {
    "runs": {"values": {"y": "number", "z": "number", "seconds": "time", "ok": "flag", "size": "constant"}},
    "plain": {"values": ["score", "entropy"], "infinite": ["entropy"]},
    "curve": {"keys": {"split": "text", "step": "number"}, "values": {"loss": "number"}},
    "answers": {
        "keys": {"question": "number"},
        "values": {"right": "flag", "rating": {"grade": [1, 10]}},
        "rows": 200,
    },
    "reading": {"keys": {"passage": "text", "item": "number"}, "values": {"f1": "number"}},
}
CLUSTERED = "runs.over('item', clusters='passage')"
SOUND = {
    "a gain": "runs.compare('y', 'new', 'base').above(0.05)",
    "a gain on a column of no kind": "runs.compare('score', 'new', 'base').above(0)",
    "a gain where +inf is legal": "runs.compare('entropy', 'new', 'base').above(0)",
    "a gain in logarithms": "runs.compare(log_y, 'new', 'base').above(-0.1)",
    "a gain on flags": "asked(runs).compare('right', 'new', 'base').above(0.1)",
    "a floor on flags": "asked(runs).mean('right', 'new').above(0.3)",
    "a floor on grades": "asked(runs).mean('rating', 'new').above(3)",
    "alike on grades": "asked(runs).compare('rating', 'new', 'base').between(-1, 1)",
    "most runs converge": "runs.mean('ok', 'new').above(0.3)",
    "a share of runs": "runs.mean(lambda r, arm: r.values('y', arm) > 0.5, 'new').above(0.1)",
    "a time limit": "runs.mean('seconds', 'new').below(60)",
    "a ratio of numbers": "runs.ratio('y', 'new', 'base').above(0.9)",
    "smaller": "runs.mean('size', 'new') < runs.mean('size', 'base')",
    "better and no slower": "runs.compare('y', 'new', 'base').above(0) and runs.ratio('seconds', 'new', 'base').below(2)",
    "a gain, if the baseline works": "runs.mean('y', 'base').above(90) and runs.compare('y', 'new', 'base').above(1)",
    "every rival gains": "all([gain.above(0) for gain in gains(runs)])",
    "stats.best on flags": "stats.best(gains(asked(runs), 'right'), best='highest').above(0.1)",
    "equivalence": "stats.tost(runs, 'y', 'new', 'base', margin=0.5) < 0.025",
    "Wilcoxon": "stats.wilcoxon(runs, 'y', 'new', 'base', alternative='greater').p < 0.025",
    "pass@k, no worse": "asked(runs).compare(stats.pass_at('right', k=2), 'new', 'base').above(-0.1)",
    "a chance of improvement": "stats.improvement(runs, 'y', 'new', 'base').above(0.4)",
    "a median": "runs.median('y', 'new').above(3)",
    "a slope": "runs.where(split='test').mean(stats.slope('loss', along='step'), 'new').below(0)",
    "a correlation": "asked(runs).mean(stats.of(correlation, 'right', 'rating'), 'new').above(0)",
    "a strong correlation": "asked(runs).mean(stats.of(correlation, 'right', 'rating'), 'new').above(0.5)",
    "clusters": f"{CLUSTERED}.compare('f1', 'new', 'base').above(0)",
    "seeds and questions": "runs.over('seed', 'question').compare('right', 'new', 'base').above(0)",
    "questions that a third arm missed": "missed_by(runs, 'b').compare('right', 'new', 'base').above(0)",
    "a step picked on another split": "runs.where(split='test', step=runs.levels('step', 'new')[runs.where(split='val').values('loss', 'new', by='step').mean(0).argmin()]).compare('loss', 'new', 'base').below(0)",
    "a t test of one's own": "figure('p', ttest_ind(runs.values('y', 'new'), runs.values('y', 'base'), alternative='greater').pvalue) < 0.025",
    "a cut in the error": "cut(runs).above(0.1)",
    "a deep cut in the error": "cut(runs) > 0.8",
    "a cut in the error, on flags": "cut(asked(runs), 'right').above(0.1)",
    "a cut in the error on every split": "all([cut(rows, 'loss').above(0.1) for rows in splits(runs)])",
    "a cut at each run's best step": "cut(runs.where(split='test'), best_step).above(0.3)",
    "a ratio at each run's best step": "runs.where(split='test').ratio(best_step, 'new', 'base').above(0.5)",
    "a cut, picked on another column": "cut(runs, 'y', best_on_z(runs)).above(0.1)",
    "a floor, picked on another column": "runs.mean('y', best_on_z(runs)).above(0.3)",
    "a share of the gap": "gap_closed(runs, 'new').above(0.5)",
    "a difference of differences": "(runs.compare('y', 'new', 'base') - runs.compare('y', 'b', 'c')).above(0.1)",
    "a median of grades": "asked(runs).median('rating', 'new').above(8)",
    "near a target": "runs.mean('y', 'new').within(0.01, of=0.55)",
    "either of two, at a stricter level": "runs.compare('y', 'new', 'base').above(0.1, level=0.975) or runs.ratio('seconds', 'new', 'base').below(0.5, level=0.975)",
    "every run clears a floor": "figure('worst', runs.values('y', 'new').min()) > 0.5",
}
UNSOUND = {
    "the best of eight": "max(gains(runs)).above(0.05)",
    "the best of eight, on flags": "max(gains(asked(runs), 'right')).above(0.1)",
    "the best of eight is no worse, on flags": "max(gains(asked(runs), 'right')).above(-0.1)",
    "the best time": "min(runs.mean('seconds', arm) for arm in RIVALS).below(60)",
    "the fastest of eight": "min(runs.ratio('seconds', arm, 'base') for arm in RIVALS).below(0.8)",
    "the best ratio of numbers": "max(runs.ratio('y', arm, 'base') for arm in RIVALS) > 1.1",
    "the best, if the baseline works": "runs.mean('y', 'base').above(90) and max(gains(runs)).above(1)",
    "the best, and a small model": "runs.mean('size', 'new') < 1e6 and max(gains(runs)).above(0)",
    "the best, and a plain gain": "runs.compare('z', 'new', 'base') > 0 and max(gains(runs)).above(0.1)",
    "a cut, at our best step against their last": "cut(runs.where(split='test'), our_best_step).above(0.1)",
    "any cut, at our best step against their last": "cut(runs.where(split='test'), our_best_step) > 0",
    "a cut on any of five splits": "any([cut(rows, 'loss').above(0.1) for rows in splits(runs)])",
    "the deepest cut of eight": "max(cut(runs, 'y', arm) for arm in RIVALS).above(0.6)",
    "the largest share of the gap": "max(gap_closed(runs, arm) for arm in RIVALS[:-1]).above(0.5)",
    "any of four columns": "any([runs.compare('y', 'new', 'base').above(0.1), runs.compare('z', 'new', 'base').below(-3), runs.ratio('seconds', 'new', 'base').below(0.5), runs.ratio('score', 'new', 'base').above(2)])",
    "two of eight": "figure('wins', sum(gain.above(0.1) for gain in gains(runs))) >= 2",
    "the best pass@k": "max(gains(asked(runs), stats.pass_at('right', k=2))).above(0.05)",
    "a lax floor on a correlation": "asked(runs).mean(stats.of(correlation, 'right', 'rating'), 'new').above(0.5, level=0.5)",
    "a lax cut, and a floor": "cut(runs).above(0.1, level=0.6) and runs.mean('y', 'new').above(0.9)",
    "the best median": "max(runs.median('y', arm, 'base') for arm in RIVALS).above(0.1)",
    "a lax floor on a share of runs": "runs.mean(lambda r, arm: r.values('y', arm) > 0.5, 'new').above(0.7, level=0.5)",
    "the smallest p": "min(stats.welch(runs, 'y', arm, 'base', alternative='greater').p for arm in RIVALS) < 0.05",
    "a lax test": "stats.welch(runs, 'y', 'new', 'base', alternative='greater').p < 0.2",
    "a lax equivalence test": "stats.tost(runs, 'y', 'new', 'base', margin=0.5) < 0.3",
    "a baseline taken for exact": "runs.mean('y', 'new').above(runs.mean('y', 'base').value)",
    "questions that the baseline missed": "missed_by(runs, 'base').compare('right', 'new', 'base').above(0)",
    "questions that the baseline seldom got": "never_right(runs, 'base').compare('right', 'new', 'base').above(0.05)",
    "a t test that ignores clusters": f"figure('p', ttest_1samp({CLUSTERED}.values('f1', 'new'), 0, alternative='greater').pvalue) < 0.025",
    "a bare mean of flags": "figure('share', asked(runs).values('right', 'new').mean()) > 0.8",
    "a bare gap is small": "figure('gap', abs(runs.values('y', 'new').mean() - runs.values('y', 'base').mean())) < 0.01",
    "more runs are finite": "figure('new', np.isfinite(runs.values('entropy', 'new')).sum()) > np.isfinite(runs.values('entropy', 'base')).sum()",
    "the highest run": "figure('best', runs.values('y', 'new').max()) > runs.values('y', 'base').mean()",
}


def write_study(root: Path, claim: str, seeds: int = 10) -> None:
    study = {
        "frozen": ["prereg/test_rule.py"],
        "seeds": list(range(seeds)),
        "arms": {arm: {} for arm in ("base", "new", *"bcdefgh")},
        "outputs": OUTPUTS,
        "hypotheses": {"H1": {"kind": "hypothesis", "claim": "It holds."}},
    }
    (root / "prereg").mkdir(exist_ok=True)
    (root / "hypotheses.yaml").write_text(json.dumps({"studies": {"demo": study}}))
    rule = f"\n@pytest.mark.prereg('demo', 'H1')\ndef test_it(runs):\n    assert {claim}\n"
    (root / "prereg/test_rule.py").write_text(HEAD + rule)


def measure(claim: str) -> FalsePass:
    with tempfile.TemporaryDirectory() as scratch:
        write_study(root := Path(scratch).resolve(), claim)
        return false_passes_of(Project(root).study("demo"))["H1"]


def main(words: list[str]) -> None:
    print("| rule | is | false passes | experiments | CPU seconds |\n| --- | --- | --- | --- | --- |")
    wrong = []
    measure(SOUND["a gain"])  # loads the libraries
    for name, claim in (SOUND | UNSOUND).items():
        if words and not any(word in name for word in words):
            continue
        start = process_time()
        found = measure(claim)
        cells: list[object] = [
            "sound" if name in SOUND else "unsound",
            found.get("unmeasured") or f"{found['rate']:.3f}",
        ]
        cells += [found.get("experiments"), f"{process_time() - start:.1f}"]
        print(f"| {name} | {' | '.join(map(str, cells))} |", flush=True)
        if found["rate"] is None or found["unsound"] != (name in UNSOUND):
            wrong.append(name)
    if wrong:
        raise SystemExit(f"Told wrongly: {', '.join(wrong)}")


if __name__ == "__main__":
    main(sys.argv[1:])
