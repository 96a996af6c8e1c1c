"""Misses, records, retractions and what `status` says next."""

import shutil

from pytest_prereg import Project, actions, resampling
from pytest_prereg.resampling.firmness import _summary
from pytest_prereg.rules.data import Data
from pytest_prereg.scoring.results import set_json
from pytest_prereg.scoring.view import view_of

PLAN = "hypotheses.yaml"


def events(lab):
    return sorted(path.name.split("-")[1] for path in lab.root.glob("prereg/ledger/demo/*.json"))


def test_a_miss_fails_until_it_is_recorded_and_stays_a_miss(frozen):
    frozen.fill(levels={"new": 0.55})
    done = frozen.pytest()
    assert (done.status, done.verdicts()) == (1, {"H1": "partial", "H2": "pass"})
    assert "1 failed, 2 passed" in done.text
    assert "prereg record demo" in done.text

    frozen.prereg("record", "demo", status=0)
    done = frozen.pytest()
    assert (done.status, done.verdicts()) == (0, {"H1": "partial", "H2": "pass"})
    assert "2 passed, 1 xfailed" in done.text
    assert "H1 partial" in done.text and "score: new - base is 0.05 [0.05, 0.05], n = 3; >= 0.1" in done.text
    met = "met: test_base_works score: base 0.52 > 0.3 yes"
    assert met not in done.text and met in frozen.pytest("-v").text
    assert frozen.score().status(strict=True) == 1


def test_recording_twice_writes_once(finished):
    finished.prereg("record", "demo", status=0)
    assert "on record already" in finished.prereg("record", "demo", status=0).text
    assert events(finished) == ["freeze", "record"]


def test_a_first_record_is_not_said_to_be_made_again(finished):
    finished.prereg("record", "demo", "--reason", "for the paper", status=0)
    assert not any("again" in line for line in finished.score().disclosures)


def test_there_is_nothing_to_record_before_the_runs(frozen):
    assert "no entry of demo has a verdict" in frozen.prereg("record", "demo", status=10).text


def test_a_recorded_figure_that_moves_is_superseded_in_plain_view(finished, monkeypatch):
    finished.prereg("record", "demo", status=0)
    values = Data.values
    monkeypatch.setattr(Data, "values", lambda data, query: values(data, query) * (1 + 1e-9))
    assert finished.score().status() == 0
    monkeypatch.setattr(Data, "values", lambda data, query: values(data, query) * 1.001)
    assert finished.score().status() == 10
    assert "no longer comes out" in finished.prereg("record", "demo", status=10).text
    finished.prereg("record", "demo", "--reason", "an upgrade", status=0)
    assert finished.score().status() == 0
    assert any("an upgrade" in line for line in finished.score().disclosures)


def test_a_recorded_run_cannot_be_deleted_or_made_again(finished):
    finished.prereg("record", "demo", status=0)
    shutil.rmtree(finished.root / "experiments/demo/runs/confirmatory/new.2")
    assert "new seed 2" in finished.prereg("verify", status=10).text
    finished.fill()
    assert finished.score().status() == 10


def test_a_retraction_reopens_only_its_entries_and_is_disclosed(frozen):
    frozen.fill(levels={"other": 0.2})
    frozen.prereg("record", "demo", status=0)
    frozen.prereg("retract", "demo", "--only", "other", "--reason", "a sign error", status=0)
    assert {name: v.outcome.verdict for name, v in frozen.score().judgements.items()} == {
        "H1": "pass",
        "H2": "incomplete",
    }
    frozen.fill()
    done = frozen.pytest()
    assert done.status == 0
    assert done.entry("H1")["recorded"] and not done.entry("H2")["recorded"]
    for text in ("a sign error", "recorded earlier as: fail", "3 runs in confirmatory took several attempts"):
        assert text in done.text


def test_retract_refuses_a_mistyped_arm(finished):
    done = finished.prereg("retract", "demo", "--only", "new", "bse", "--reason", "x", status=10)
    assert "Did you mean 'base'?" in done.text
    assert events(finished) == ["freeze"]


def test_a_miss_cannot_hide_in_a_replication(lab):
    lab.append(PLAN, "    sets: {again: {standing: replication, seeds: [7, 8]}}\n")
    lab.prereg("freeze", "demo", status=0)
    lab.fill()
    lab.fill("again", levels={"other": 0.1})
    done = lab.pytest()
    assert done.status == 1
    assert "again: pass" in done.text and "again: fail" in done.text
    lab.prereg("record", "demo", "--runs", "again", status=0)
    assert lab.score("again").status() == 0


def test_a_preview_is_labelled_never_confirms_and_gives_way(lab):
    lab.append(PLAN, "    preview: pilot\n    sets: {pilot: {standing: retrospective, seeds: [7, 8]}}\n")
    lab.fill("pilot", levels={"other": 0.1})
    lab.prereg("freeze", "demo", status=0)
    done = lab.pytest()
    assert (done.status, done.verdicts()) == (0, {"H1": "pass", "H2": "fail"})
    assert done.output.count("retrospective preview") == 2
    assert not done.entry("H1")["confirms"]
    assert lab.score().status(strict=True) == 1
    lab.fill(skip=[("other", 1)])
    assert lab.score().run_set.name == "confirmatory"


def test_exploratory_passes_never_confirm(lab):
    lab.write(PLAN, (lab.root / PLAN).read_text().replace("kind: hypothesis", "kind: exploratory"))
    lab.prereg("freeze", "demo", status=0)
    lab.fill()
    entry = set_json(view_of(lab.score()))["hypotheses"]["H1"]
    assert (entry["verdict"], entry["standing"], entry["confirms"]) == ("pass", "exploratory", False)
    assert lab.score().status(strict=True) == 1


def test_status_names_the_next_command(lab):
    def next_step():
        return lab.prereg("status", status=0).text.partition("next: ")[2]

    assert next_step() == "prereg freeze demo"
    lab.prereg("freeze", "demo", status=0)
    assert next_step() == "prereg run demo"
    lab.fill()
    assert next_step() == "prereg record demo"
    lab.prereg("record", "demo", status=0)
    assert next_step().startswith("prereg report demo")


def test_strict_counts_a_recorded_miss_in_a_replication(lab):
    lab.append(PLAN, "    sets: {again: {standing: replication, seeds: [7, 8]}}\n")
    lab.prereg("freeze", "demo", status=0)
    lab.fill()
    lab.fill("again", levels={"other": 0.1})
    lab.prereg("record", "demo", "--runs", "again", status=0)
    assert lab.pytest("--prereg-strict").status == 1


def test_a_record_holds_with_numbers_for_labels_and_in_any_order_of_a_set(lab, monkeypatch):
    rule = (
        "note(5, 1), note(10, 1)\n    assert all([runs.mean('score', arm) > params.floor for arm in "
        "set(runs.arms)])"
    )
    lab.edit("prereg/test_demo.py", 'assert runs.mean("score", "other") > params.floor', rule)
    lab.append("prereg/test_demo.py", "from pytest_prereg import note\n")
    lab.prereg("freeze", "demo", status=0)
    lab.fill()
    lab.prereg("record", "demo", status=0)
    for seed in "123":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        assert lab.python("-m", "pytest_prereg", "status").status == 0


def test_an_interrupted_record_keeps_the_entries_that_it_had_finished(finished, monkeypatch):
    def interrupted(*given, **options):
        yield next(whole(*given, **options, jobs=1))
        raise KeyboardInterrupt

    whole = resampling.each_firmness
    with monkeypatch.context() as patch:
        patch.setattr(resampling, "each_firmness", interrupted)
        assert finished.prereg("record", "demo").status != 0
    assert [bool(judgement.recorded) for judgement in finished.score().judgements.values()] == [True, False]
    finished.prereg("record", "demo", status=0)
    assert all(judgement.recorded for judgement in finished.score().judgements.values())


def test_a_reason_renews_a_firmness_that_no_longer_comes_out(finished, monkeypatch):
    def firmness():
        return {name: judgement.firmness for name, judgement in finished.score().judgements.items()}

    with monkeypatch.context() as earlier:
        earlier.setattr(
            "pytest_prereg.resampling.firmness._summary", lambda *a: _summary(*a) | {"agreement": 0.123}
        )
        actions.record(Project(finished.root).study("demo"))
    stale = firmness()
    assert "on record already" in finished.prereg("record", "demo", status=0).text and firmness() == stale
    assert "Recorded" in finished.prereg("record", "demo", "--reason", "an upgrade", status=0).text
    assert all(found["agreement"] != 0.123 for found in firmness().values()) and firmness() != stale
    assert not any(judgement.records.superseded for judgement in finished.score().judgements.values())
    assert "on record already" in finished.prereg("record", "demo", "--reason", "again", status=0).text
