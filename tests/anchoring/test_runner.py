"""The runner as the harness calls it: packs, divergence, pauses and kills."""

from dataclasses import asdict

import pandas as pd
import pytest
import torch

from experiments.anchoring import runner
from experiments.anchoring.planned import study
from experiments.anchoring.train import State, Trainer
from pytest_prereg import Failed, Paused, PreregError, Run

from .small import CPU, relative_error, small

ARMS = ("anchor-hinge", "control-verify", "anchor-prefix")


class Killed(BaseException):
    pass


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    monkeypatch.setattr(runner, "best_device", lambda: CPU)


def make(folder, arm, seed=1, **changes):
    (scratch := folder / f"{arm}-{seed}").mkdir(exist_ok=True)
    settings = asdict(
        small(arm, **{"steps": 12, "curve_points": 3, "blocks": 2, "slices": [0, 2], **changes})
    )
    return Run(study="anchoring", arm=arm, unit=seed, settings=settings, scratch=scratch)


def results(runs):
    return {run.arm: outputs for run, outputs in runner.run(runs)}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runner, "best_device", lambda: CPU)
        return results([make(tmp_path_factory.mktemp("runs"), arm) for arm in ARMS])


def assert_close(found, wanted):
    assert found.keys() == wanted.keys()
    for name, rows in wanted.items():
        pd.testing.assert_frame_equal(pd.DataFrame(found[name]), pd.DataFrame(rows), rtol=0, atol=1e-4)


def test_a_run_gives_the_tables_of_its_arm_and_learns(unbroken):
    assert unbroken["anchor-hinge"].keys() == study()["outputs"].keys()
    assert [arm for arm in ARMS if "edits" in unbroken[arm]] == ["anchor-hinge"]
    assert [arm for arm in ARMS if "verification_accuracy" in unbroken[arm]["runs"][0]] == ["control-verify"]
    curve = pd.DataFrame(unbroken["anchor-hinge"]["curve"])
    assert list(curve.step) == [4, 8, 12]
    assert curve.loss.is_monotonic_decreasing


def test_packing_changes_no_weight_beyond_rounding():
    runs = [(small(arm), seed) for seed, arm in enumerate(study()["arms"])]

    def trained(members):
        trainer = Trainer(members, [State.initial(*run) for run in members], 20, CPU)
        trainer.advance(2)
        return trainer

    pack = trained(runs)
    for index, run in enumerate(runs):
        assert max(map(relative_error, pack.state_of(index), trained([run]).state_of(0))) < 1e-4


def test_runs_of_other_shapes_go_in_other_packs(tmp_path, unbroken):
    found = results([make(tmp_path, "control", width=16, steps=3), make(tmp_path, "anchor-prefix")])
    assert found["control"]["curve"][-1]["step"] == 3
    assert_close(found["anchor-prefix"], unbroken["anchor-prefix"])


def test_a_run_that_diverges_fails_alone(tmp_path, unbroken):
    found = results([make(tmp_path, "control", peak_lr=1e38), make(tmp_path, "control-verify")])
    assert isinstance(found["control"], Failed)
    assert "diverged: by step 4" in str(found["control"])
    assert_close(found["control-verify"], unbroken["control-verify"])


def test_pausing_at_every_chance_changes_nothing(tmp_path, unbroken):
    runs, pauses, found = [make(tmp_path, arm) for arm in ARMS], 0, {}
    for run in runs:
        run.deadline = 0
    while pauses < 10 and (left := [run for run in runs if run.arm not in found]):
        try:
            for run, outputs in runner.run(left):
                found[run.arm] = outputs
        except Paused:
            pauses += 1
    assert pauses >= 3
    assert found == unbroken


def test_a_bad_setting_is_named_with_its_arm(tmp_path):
    run = make(tmp_path, "control")
    run.settings["steps"] = -1
    with pytest.raises(PreregError, match=r"settings of control in the plan\. steps: .* greater than 0"):
        results([run])


def killed_halfway(runs, monkeypatch):
    def kill(run, share):
        if share > 0.5:
            raise Killed

    monkeypatch.setattr(runner, "SAVE_EVERY_SECONDS", -1)
    runs[-1].on_progress = kill
    with pytest.raises(Killed):
        results(runs)


def test_after_a_kill_it_goes_on_from_the_last_save(tmp_path, unbroken, monkeypatch):
    killed_halfway([make(tmp_path, arm) for arm in ARMS], monkeypatch)
    runs, shares = [make(tmp_path, arm) for arm in ARMS], []
    (runs[0].scratch / ".staging/draft").write_bytes(b"half a save")
    assert torch.load(runs[0].scratch / "checkpoint.pt")["step"] == 4
    runs[0].on_progress = lambda run, share: shares.append(share)
    assert results(runs) == unbroken
    assert shares[0] > 0.5


def test_a_save_under_other_settings_is_not_resumed(tmp_path, unbroken, monkeypatch):
    killed_halfway([make(tmp_path, "anchor-prefix", peak_lr=0.001)], monkeypatch)
    assert_close(results([make(tmp_path, "anchor-prefix")])["anchor-prefix"], unbroken["anchor-prefix"])
