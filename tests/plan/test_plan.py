"""Plans as people type them."""

import pytest

from pytest_prereg import PreregError, Project
from pytest_prereg.plan import yamlfile
from pytest_prereg.plan.schema import StudyPlan

PLAN = "hypotheses.yaml"


def study(lab):
    return Project(lab.root).study("demo")


def refusal(lab):
    with pytest.raises(PreregError) as caught:
        Project(lab.root)
    return str(caught.value)


def line_of(lab, text):
    lines = (lab.root / PLAN).read_text().splitlines()
    return max(number for number, line in enumerate(lines, 1) if text in line)


@pytest.mark.parametrize("typed", ["1e-3", "1E-3", "1.0e-3", ".001", "0.0010", "+0.001"])
def test_a_number_has_one_digest_however_it_is_typed(lab, typed):
    lab.edit(PLAN, "min_gain: 0.1", "min_gain: 0.001")
    digest = study(lab).snapshot.digest
    lab.edit(PLAN, "min_gain: 0.001", f"min_gain: {typed}")
    assert study(lab).plan.hypotheses["H1"].params["min_gain"] == 0.001
    assert study(lab).snapshot.digest == digest


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: f"# a comment\n---\n{text}\n\n# another\n".encode(),
        lambda text: text.replace("min_gain: 0.1, floor: 0.3", "floor: 0.3, min_gain: 0.1").encode(),
        lambda text: text.replace(
            "claim: The other arm", "claim: >\n          The other\n          arm"
        ).encode(),
        lambda text: text.replace("kind: hypothesis", "kind: 'hypothesis'").encode(),
        lambda text: text.replace("[1, 2, 3]", "{first: 1, last: 3}").encode(),
    ],
    ids=["crlf", "bom", "utf-16", "comments", "key order", "folded text", "quotes", "a range"],
)
def test_layout_leaves_the_digest(frozen, save):
    digest = study(frozen).snapshot.digest
    (frozen.root / PLAN).write_bytes(save((frozen.root / PLAN).read_text()))
    assert study(frozen).snapshot.digest == digest
    frozen.prereg("verify", status=0)


@pytest.mark.parametrize(
    ("old", "new", "marker"),
    [("      H2:", "      H1:", "H1:"), ("{floor: 0.35}", "{floor: 0.35, floor: 0.1}", "floor: 0.1}")],
)
def test_a_key_given_twice_is_refused_with_its_line(lab, old, new, marker):
    lab.edit(PLAN, old, new)
    assert f"{PLAN}:{line_of(lab, marker)}:" in refusal(lab)
    assert "given twice" in refusal(lab)


@pytest.mark.parametrize(
    "typed", ["25921e05", "0123456", "2.10", "no", "=", "?", "null", "2027-01-02", "1:30"]
)
def test_text_is_kept_as_typed_or_refused(lab, typed):
    lab.edit(PLAN, "The other arm is good.", typed)
    try:
        assert study(lab).plan.hypotheses["H2"].claim == typed
    except PreregError as error:
        assert "quote it" in str(error)
        assert f"{PLAN}:{line_of(lab, 'claim:')}:" in str(error)


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ("floor: 0.35", "floor: .nan", "not a finite number"),
        ("floor: 0.35", "floor: 1e999", "not a finite number"),
        ("params: {floor: 0.35}", "notes:", "notes: has no value"),
        ("floor: 0.35", "floor: true", "must be a number or text"),
        ("floor: 0.35", "floor: 0,35", "Write decimals with a point"),
        ("params: {floor: 0.35}", "parms: {floor: 0.35}", "Did you mean 'params'?"),
        ("settings: {rate: 0.1}", "origins: {confirmatory: mine}", "unknown key"),
        ("other: {seeds", "other: {seed", "Did you mean 'seeds'?"),
        ("other: {seeds: [1, 2, 3]", "other: {seeds: [1, 2, 2]", "2 is given twice"),
        ("other: {seeds: [1, 2, 3]", "other: {seeds: {first: 3, last: 1}", "`last` is below `first`"),
        ("other: {seeds: [1, 2, 3]", "other: {seeds: {first: 1, lst: 3}", "Did you mean 'last'?"),
        (
            "other: {seeds: [1, 2, 3]",
            "other: {seeds: {first: 1, last: 9_999_999_999}",
            "limit of 1,000,000 seeds",
        ),
        ("other: {seeds: [1, 2, 3]", "other: {items: [a]", "seeds or items, not both"),
        ("{values: [score]}", "{values: [score], arms: [bse]}", "Did you mean 'base'?"),
        ("prereg/helpers.py", "../helpers.py", "from the project's root"),
        ("{rate: 0.1}", "{rate: !!python/name:os.getcwd }", "tags are not read"),
        ("    settings: {rate", "    settings:\N{NO-BREAK SPACE}{rate", "no-break spaces"),
        ("    settings: {rate", "\tsettings: {rate", "Indent with spaces"),
    ],
)
def test_a_fault_names_its_line_and_the_way_out(lab, old, new, says):
    lab.edit(PLAN, old, new)
    assert says in refusal(lab)
    assert f"{PLAN}:{line_of(lab, new)}:" in refusal(lab)


def test_a_stored_plan_opens_though_it_could_no_longer_be_typed(lab):
    stored = study(lab).snapshot.written | {"code": ["./train.py"]}
    assert StudyPlan.model_validate(stored).code == ["./train.py"]
    lab.append(PLAN, "    code: [./train.py]\n")
    assert f"{PLAN}:{line_of(lab, 'code:')}: studies.demo.code.0" in refusal(lab)


def test_a_misspelt_param_names_the_nearest(lab):
    lab.edit(PLAN, "{floor: 0.35}", "{flor: 0.35}")
    done = lab.prereg("freeze", "demo", status=10)
    assert f"{PLAN}:{line_of(lab, 'flor')}: there is no param 'floor'. Did you mean 'flor'?" in done.text


def test_a_replication_needs_new_seeds(lab):
    lab.append(PLAN, "    sets: {again: {standing: replication, seeds: [3, 4]}}\n")
    assert "needs new seeds, not 3" in refusal(lab)


def test_a_billion_aliases_are_counted_and_never_expanded(lab):
    levels = ["a0: &a0 [x]"] + [f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 10)}]" for i in range(1, 10)]
    lab.edit(PLAN, "{rate: 0.1}", "{" + ", ".join(levels) + "}")
    assert f"over {yamlfile.MAX_VALUES:,} values" in refusal(lab)


def test_aliases_cannot_multiply_a_long_text_or_nest_past_the_limit(lab):
    lab.edit(PLAN, "{rate: 0.1}", f"{{a: &a {'x' * 100_000}, b: [{'*a, ' * 101}]}}")
    assert f"over {yamlfile.MAX_VALUES:,} values" in refusal(lab)
    lab.write(PLAN, f"a: &a {'[' * 20}{']' * 20}\nb: {'[' * 20}*a{']' * 20}")
    assert f"limit of {yamlfile.MAX_DEPTH} levels" in refusal(lab)


def test_the_limits_on_size_and_nesting(lab):
    lab.edit(PLAN, "[1, 2, 3]", "{first: 1, last: 100_000}")
    assert "100,006 runs, over the limit of 100,000" in refusal(lab)
    lab.edit(PLAN, "0.1}", "[" * 5000 + "]" * 5000 + "}")
    assert f"limit of {yamlfile.MAX_DEPTH} levels" in refusal(lab)
    lab.append(PLAN, "#" * yamlfile.MAX_BYTES)
    assert f"limit of {yamlfile.MAX_BYTES:,} bytes" in refusal(lab)


@pytest.mark.parametrize(
    "content", [b"", b"studies:", b"[1]", b"\xff\x00\xfe", "studies: é".encode("cp1252")]
)
def test_an_unusable_plan_gives_status_10_and_no_traceback(lab, content):
    (lab.root / PLAN).write_bytes(content)
    assert PLAN in lab.prereg("verify", status=10).output


def test_no_plan_points_to_init(lab):
    (lab.root / PLAN).unlink()
    assert "prereg init" in lab.prereg("status", status=10).output


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("{values: {score: flg}}", "Did you mean 'flag'"),
        ("{values: {score: }}", "values.score: must be one of"),
        ("{values: {score: {grade: [10, 1]}}}", "lowest value first"),
        ("{values: {score: {grade: 10}}}", "{grade: [1, 10]}"),
        ("{values: {}}", "runs.values: "),
        ("{values: score}", "runs.values: "),
        ("{values: {score: flag}, missing: {score: 0.5}}", "cannot be 0.5"),
        ("{values: {score: flag}, missing: {scor: 0}}", "Did you mean 'score'"),
        ("{values: {score: grade}, infinite: [score]}", "cannot be infinite"),
        ("{values: [score], rows: 500}", "no `keys`"),
    ],
)
def test_a_column_that_is_declared_wrongly_is_refused_with_its_line(lab, table, cause):
    lab.edit(PLAN, "{values: [score]}", table)
    assert cause in refusal(lab)
    assert f":{line_of(lab, table)}" in refusal(lab)


def test_the_order_of_declared_columns_is_layout(lab):
    lab.edit(PLAN, "[score]", "{score: {grade: [0, 10]}, a: time}")
    before = study(lab)
    lab.edit(PLAN, "{score: {grade: [0, 10]}, a: time}", "{a: time, score: {grade: [0.0, 10]}}")
    assert study(lab).snapshot.digest == before.snapshot.digest
    assert study(lab).plan.outputs["runs"].values_of("new") == before.plan.outputs["runs"].values_of("new")


@pytest.mark.parametrize(
    ("table", "tainted"),
    [
        ("{values: {score: constant}}", True),
        ("{values: [score], missing: {score: 0}}", True),
        ("{values: [score], description: The scores.}", False),
    ],
)
def test_to_say_what_a_column_is_after_its_results_is_a_change(finished, table, tainted):
    finished.edit(PLAN, "{values: [score]}", table)
    finished.prereg("amend", "demo", "--reason", "kinds", status=0)
    assert (finished.score().judgements["H1"].hindsight is not None) == tainted
