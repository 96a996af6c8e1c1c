"""`prereg status STUDY`."""


def test_a_study_may_be_named(frozen):
    plan = (frozen.root / "hypotheses.yaml").read_text().removeprefix("studies:\n")
    frozen.append("hypotheses.yaml", plan.replace("  demo:", "  second:").replace("test_demo", "test_second"))
    rules = (frozen.root / "prereg/test_demo.py").read_text()
    frozen.write("prereg/test_second.py", rules.replace('"demo"', '"second"'))
    both, one = frozen.prereg("status", status=0).text, frozen.prereg("status", "second", status=0).text
    assert "demo: frozen" in both and "second: a draft" in both
    assert "demo: frozen" not in one and "second: a draft" in one
    assert "Did you mean 'second'?" in frozen.prereg("status", "secnd", status=10).text
