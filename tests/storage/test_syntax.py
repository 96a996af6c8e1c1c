"""Digests of Python source. .ci/digest-check holds the other Pythons to the one that runs these tests."""

import ast
import json
from pathlib import Path

import pytest

from pytest_prereg.storage.slices import logic_digests
from pytest_prereg.storage.syntax import digest_source, digest_tree

# Samples of source, each with the digest that release 0.1.0 gives it on Python 3.11.
RELEASED = json.loads((Path(__file__).parents[1] / "released/syntax-digests.json").read_text("utf-8"))


def test_digests_are_those_of_the_release():
    assert {source: digest_source(source, "sample.py") for source in RELEASED} == RELEASED


def test_no_two_samples_have_one_digest():
    trees = {ast.dump(ast.parse(source)) for source in RELEASED}
    assert len({digest_source(source, "sample.py") for source in RELEASED}) == len(trees)


def test_a_flag_of_a_later_python_counts_only_when_it_is_set():
    def digest(is_lazy):
        tree = ast.parse("import a")
        [statement] = tree.body
        statement._fields, statement.is_lazy = ("names", "is_lazy"), is_lazy
        return digest_tree(tree)

    assert digest(is_lazy=0) == RELEASED["import a"] != digest(is_lazy=1)


@pytest.mark.parametrize(
    ("source", "spec"),
    [
        ('f"{b:{w}}"', lambda field: ast.JoinedStr([ast.Constant(""), field, ast.Constant("")])),
        ('f"{b:.2f}"', lambda _: ast.JoinedStr([ast.Constant(".2"), ast.Constant("f")])),
        ('f"{b:.2f}"', lambda _: ast.Constant(".2f")),
    ],
    ids=["empty texts", "a split text", "a bare text"],
)
def test_a_format_spec_has_one_digest_in_each_shape_that_a_python_gives_it(source, spec):
    tree = ast.parse(source)
    [field] = tree.body[0].value.values
    field.format_spec = spec(field.format_spec.values[0])
    assert digest_tree(tree) == RELEASED[source]


@pytest.mark.parametrize(
    "use",
    [
        "return [helper(x) for x in xs]",
        "return all(helper(x) for x in xs)",
        "return f'{xs:{helper()}}'",
        "return lambda: helper",
        "class Inner: size = helper()",
    ],
)
def test_a_function_reaches_the_helper_that_it_uses_and_no_other(use):
    def digest(used, unused):
        helpers = f"def helper(): return {used}\ndef other(): return {unused}\n"
        rules = f"from helpers import helper, other\ndef rule(xs):\n    {use}\n"
        return logic_digests({"helpers.py": helpers, "rules.py": rules}, ["rules.py::rule"])

    assert digest(1, 1) == digest(1, 2) != digest(2, 1)
