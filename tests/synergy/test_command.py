import json
import os
import signal
import sys
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from experiments.synergy.__main__ import main
from experiments.synergy.metrics import metrics_table
from experiments.synergy.network import Network


@pytest.fixture
def command(example_files, tiny_model, tmp_path):
    def invoke(*options, contexts=example_files[0], model=tiny_model):
        arguments = [contexts, example_files[1], "--model", model, "--out", tmp_path / "out", *options]
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)

    return invoke


def read(path):
    return pd.read_csv(path)


def test_it_writes_scores_metrics_and_the_confound_check(command, tmp_path):
    result = command()
    scores, metrics, confound = (read(tmp_path / f"out/{n}.csv") for n in ("scores", "metrics", "confound"))
    assert result.exit_code == 0 and "effect_given_H" in result.stdout
    assert (len(scores), len(metrics)) == (4 * 18, 4 * 6)
    pd.testing.assert_frame_equal(metrics, metrics_table(scores), rtol=1e-9)
    assert confound.extent.tolist() == ["medial", "medial", "final", "final", "pooled"]


def test_earlier_tables_go_only_when_asked_and_text_stays_text(command, example_files, tmp_path):
    rows = [json.loads(line) | {"kind": ""} for line in example_files[0].read_text().splitlines()]
    rows[0]["id"] = "=1+1"
    (tmp_path / "plain.json").write_text(json.dumps(rows))
    command()
    refused = command(contexts=tmp_path / "plain.json")
    assert refused.exit_code == 1 and "--overwrite" in refused.stderr
    assert (tmp_path / "out/confound.csv").exists()
    assert "No confound check" in command("--overwrite", contexts=tmp_path / "plain.json").stderr
    assert not (tmp_path / "out/confound.csv").exists()
    assert read(tmp_path / "out/scores.csv").context[0] == "'=1+1"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_finished_contexts_survive_a_kill(command, tmp_path, monkeypatch):
    import torch

    real, asked = Network.log_probs, []

    def until_killed(network, groups):
        for number, result in enumerate(real(network, groups)):
            if number == 5:
                os.kill(os.getpid(), signal.SIGKILL)
            yield result

    if (child := os.fork()) == 0:
        try:
            torch.set_num_threads(1)  # the parent's thread pool does not survive a fork
            Network.log_probs = until_killed
            command()
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    monkeypatch.setattr(Network, "log_probs", lambda n, groups: asked.append(len(groups)) or real(n, groups))
    assert command().exit_code == 0
    assert asked[-1] == 18 - 5
    command("--out", tmp_path / "whole")
    pd.testing.assert_frame_equal(*(read(tmp_path / n / "scores.csv") for n in ("out", "whole")), atol=1e-4)


def test_a_bad_model_device_or_store_gets_a_message(command, tiny_model, tmp_path):
    assert "cannot score with the model" in command(model=tmp_path).stderr
    assert "neither a hub name nor a folder" in command("--model", tmp_path / "absent").stderr
    assert "cannot use the device 'cuda:99'" in command("--device", "cuda:99").stderr
    (broken := tmp_path / "broken").mkdir()
    for file in Path(tiny_model).iterdir():
        (broken / file.name).write_bytes(file.read_bytes()[: 100 if file.suffix == ".safetensors" else None])
    assert "cannot score with the model" in command(model=broken).stderr
    (tmp_path / "out/finished.sqlite").write_text("not a database" * 20)
    assert "delete it to start afresh" in command().stderr


def test_without_torch_it_says_what_to_install(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "experiments.synergy.scorer", raising=False)
    assert "scoring needs torch: pip install" in command().stderr
