"""Plans as people type them."""

import pytest

from pytest_prereg import PreregError, Project
from pytest_prereg.plan import yamlfile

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
        ("floor: 0.35", "floor: true", "must be a number or text"),
        ("floor: 0.35", "floor: 0,35", "Write decimals with a point"),
        ("params: {floor: 0.35}", "parms: {floor: 0.35}", "Did you mean 'params'?"),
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
