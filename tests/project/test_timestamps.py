"""Drawn seeds and RFC 3161 tokens, against `openssl ts` on a loopback port."""

import hashlib
import shutil
import subprocess
import time

import pytest
from asn1crypto import algos, tsp

from pytest_prereg import Project, start_run
from pytest_prereg.plan.draws import drawn_seeds
from pytest_prereg.storage import ledger, tokens
from tests.authority import ELLIPTIC, Authority

PLAN = "hypotheses.yaml"
TOKENS = "prereg/ledger/demo/timestamps/*"


@pytest.fixture(autouse=True)
def no_false_passes(monkeypatch):
    """Most of a freeze's time goes to them, and nothing here is about the rules."""
    monkeypatch.setattr("pytest_prereg.resampling.false_passes_of", lambda *_, **__: {})


def drawing(lab, authority=None):
    lab.write(PLAN, (lab.root / PLAN).read_text().replace("[1, 2, 3]", "{draw: 3}"))
    lab.edit("experiments/demo.py", "run.seed / 100", "run.seed / 1e12")
    if authority:
        lab.edit(PLAN, "    runner:", f"    timestamp: {authority.url}\n    runner:")
    return lab


def seeds(lab, run_set="confirmatory"):
    [units] = set(Project(lab.root).study("demo").plan.units_of(run_set).values())
    return units


def amend(lab, title, status=0):
    if title == "early":
        lab.edit(PLAN, "The other arm", f"The other arm, {title},")
    else:
        lab.edit(PLAN, "    runner:", f"    title: {title}\n    runner:")
    return lab.prereg("amend", "demo", "--reason", "why", status=status)


@pytest.mark.parametrize("stamped", [False, True])
def test_seeds_follow_the_freeze_until_a_run_begins(lab, authority, tmp_path, stamped):
    drawing(lab, authority if stamped else None)
    twin = lab.at(shutil.copytree(lab.root, tmp_path / "twin"))
    drafted = seeds(lab)
    for project in (lab, twin):
        project.prereg("freeze", "demo", status=0)
    frozen = seeds(lab)
    amend(lab, "early")
    amended = seeds(lab)
    assert len({*drafted, *frozen, *amended, *seeds(twin)}) == 12

    with pytest.raises(KeyboardInterrupt), start_run("demo", "new", seed=amended[0], root=lab.root):
        raise KeyboardInterrupt
    lab.append(PLAN, "    sets: {again: {standing: replication, seeds: {draw: 2}}}\n")
    lab.prereg("amend", "demo", "--reason", "a replication", status=0)
    again = seeds(lab, "again")
    amend(lab, "late")
    assert (seeds(lab), seeds(lab, "again")) == (amended, again)
    for name in ("confirmatory", "again"):
        lab.prereg("run", "demo", "--as", name, status=0)
    assert lab.pytest("--prereg-strict").status == 0


def test_a_reviewer_with_no_git_checks_the_order_against_a_root_of_their_choice(lab, authority, tmp_path):
    drawing(lab, authority).prereg("freeze", "demo", status=0)
    lab.fill()
    authority.close()
    text = lab.prereg("verify", "--roots", authority.roots, status=0).text
    assert "says CN=Test-Signer, under the root CN=Test-Root" in text and "which you chose" in text
    assert (
        "timestamp order shown: the seeds of 9 runs in confirmatory derive from the token of event 1" in text
    )
    text = lab.prereg("verify", status=0).text
    assert "proves nothing by itself" in text and "order shown, if the authority is genuine:" in text
    assert (
        "proves nothing by itself"
        in lab.prereg("verify", "--roots", shutil.copy(authority.roots, lab.root), status=0).text
    )

    (impostor := Authority(tmp_path / "impostor")).close()  # the same names, and other keys
    assert (
        "for whom no root in root.pem vouches"
        in lab.prereg("verify", "--roots", impostor.roots, status=10).text
    )
    assert "no certificate in PEM" in lab.prereg("verify", "--roots", lab.root / PLAN, status=10).text


def test_openssl_accepts_the_token_at_the_time_that_it_states(lab, authority):
    drawing(lab, authority).prereg("freeze", "demo", status=0)
    body = Project(lab.root).study("demo").ledger.current.body
    [token] = lab.root.glob(TOKENS)
    check = f"ts -verify -digest {hashlib.sha256(ledger.dated_part(body)).hexdigest()} -in {token}"
    stated = int(tokens.Token(token.read_bytes()).time.timestamp())
    assert b"OK" in authority.openssl(f"{check} -CAfile root.pem -attime {stated}")
    with pytest.raises(subprocess.CalledProcessError):  # by then the signer has expired
        authority.openssl(f"{check} -CAfile root.pem -attime {stated + 4000 * 86400}")


def replace_token(lab, change):
    [token] = lab.root.glob(TOKENS)
    content = change(tsp.TimeStampResp.load(token.read_bytes()))
    token.unlink()
    token.with_name(f"{token.name[:16]}-{hashlib.sha256(content).hexdigest()[:16]}.tsr").write_bytes(content)


def with_a_status_text(response):
    response["status"] = {"status": "granted", "status_string": ["again"]}
    return response.dump()


def with_the_mirrored_signature(response):
    order_of_p256 = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551
    [info] = response["time_stamp_token"]["content"]["signer_infos"]
    signature = algos.DSASignature.load(info["signature"].native).native
    info["signature"] = algos.DSASignature({"r": signature["r"], "s": order_of_p256 - signature["s"]}).dump()
    return response.dump()


def with_unsorted_certificates(response):
    """As real authorities send them, and as a strict reader of DER refuses them."""
    content = response.dump()
    first, second = (one.dump() for one in response["time_stamp_token"]["content"]["certificates"])
    return content.replace(first + second, b"".join(sorted([first, second], reverse=True)))


@pytest.mark.parametrize("respell", [with_a_status_text, with_the_mirrored_signature])
def test_a_respelt_token_gives_the_same_seeds_and_git_notices(lab, authority, respell):
    drawing(lab, authority).prereg("freeze", "demo", status=0)
    drawn, before = seeds(lab), set(lab.root.glob(TOKENS))
    replace_token(lab, respell)
    lab.fill()
    assert seeds(lab) == drawn and set(lab.root.glob(TOKENS)) != before
    assert "timestamp order shown," in lab.prereg("verify", status=0).text
    lab.commit()
    replace_token(lab, with_the_mirrored_signature)
    assert "was committed and is now gone" in lab.prereg("verify", status=10).text


def test_a_new_token_in_place_of_the_freezes_moves_no_seed_and_shows_no_order(lab, authority):
    drawing(lab, authority).prereg("freeze", "demo", status=0)
    drawn = seeds(lab)
    next(lab.root.glob(TOKENS)).unlink()
    lab.prereg("timestamp", "demo", status=0)
    lab.fill()
    assert seeds(lab) == drawn and "order not shown for 9 runs" in lab.prereg("verify", status=0).text


def test_seeds_that_format_2_drew_stay_and_show_less(lab, authority, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(ledger, "FORMAT", 2)
        append = ledger.Ledger.append
        patch.setattr(ledger.Ledger, "append", lambda *a, authority, **content: append(*a, **content))
        drawing(lab, authority).prereg("freeze", "demo", status=0)
    book = Project(lab.root).study("demo").ledger
    book.add_token(
        book.current, token := tokens.request_token(authority.url, ledger.dated_part(book.current.body))
    )
    assert seeds(lab) == drawn_seeds(hashlib.sha256(token).hexdigest(), "confirmatory", 3)
    lab.fill()
    assert "shown only in part" in lab.prereg("verify", status=0).text
    next(lab.root.glob(TOKENS)).unlink()
    assert "would give others" in lab.prereg("timestamp", "demo", status=10).text


@pytest.mark.parametrize("key", [ELLIPTIC, "rsa:2048"])
@pytest.mark.parametrize("carried", [True, False], ids=["in the token", "in the roots"])
def test_a_signer_under_an_intermediate(lab, tmp_path, key, carried):
    authority = Authority(tmp_path / "authority", key=key, intermediate=True)
    if carried:
        authority.answer = lambda query: with_unsorted_certificates(
            tsp.TimeStampResp.load(authority.reply(query, "-chain intermediate.pem"))
        )
    drawing(lab, authority).prereg("freeze", "demo", status=0)
    authority.close()
    lab.prereg("verify", "--roots", authority.roots, status=0 if carried else 10)
    chain = tmp_path / "chain.pem"
    chain.write_text(authority.roots.read_text() + (authority.folder / "intermediate.pem").read_text())
    assert "which you chose" in lab.prereg("verify", "--roots", chain, status=0).text


@pytest.mark.parametrize("stamped", [False, True])
@pytest.mark.parametrize(
    ("path", "old", "new", "kept"),
    [
        (PLAN, "    runner:", "    title: A title\n    runner:", True),
        (PLAN, "claim: The other", "notes: See below.\n        known: [new]\n        claim: The other", True),
        (PLAN, "    outputs:", "    sets: {again: {standing: replication, seeds: [7]}}\n    outputs:", True),
        ("prereg/helpers.py", "    return", '    """The gain."""\n    return', True),
        ("prereg/helpers.py", "return", "return 2 *", False),
        (PLAN, "floor: 0.35", "floor: 0.3", False),
        (PLAN, "rate: 0.1", "rate: 0.2", False),
    ],
)
def test_seeds_stay_unless_what_is_run_or_claimed_changes(lab, authority, stamped, path, old, new, kept):
    drawing(lab, authority if stamped else None).prereg("freeze", "demo", status=0)
    drawn = seeds(lab)
    lab.edit(path, old, new)
    lab.prereg("amend", "demo", "--reason", "why", status=0)
    assert (seeds(lab) == drawn) == kept


@pytest.mark.parametrize("drawn", [False, True])
def test_a_token_that_comes_later_moves_no_seed_and_shows_no_order(lab, authority, drawn):
    if drawn:
        drawing(lab)
    lab.prereg("freeze", "demo", status=0)
    lab.fill()
    assert "--authority URL" in lab.prereg("timestamp", "demo", status=10).text
    lab.prereg("timestamp", "demo", "--authority", authority.url, status=0)
    assert "already" in lab.prereg("timestamp", "demo", "--authority", authority.url, status=0).text
    text = lab.prereg("verify", status=0).text
    assert "event 1 (freeze) existed on" in text and "order not shown for 9 runs" in text
    amend(lab, "late")
    assert "have no timestamp: event 2" in lab.prereg("verify", status=0).text


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


@pytest.mark.parametrize("harm", ["signature", "date", "another event's", "gone", "cut short"])
def test_an_unsound_token_gives_status_10_and_can_be_replaced(frozen, authority, harm):
    frozen.edit(PLAN, "    runner:", f"    timestamp: {authority.url}\n    runner:")
    frozen.prereg("amend", "demo", "--reason", "why", status=0)
    [token] = frozen.root.glob(TOKENS)
    frozen.prereg("timestamp", "demo", status=0)
    [other] = set(frozen.root.glob(TOKENS)) - {token}
    content = token.read_bytes()
    harmed = {
        "signature": flipped(content, len(content) - 2),
        "date": flipped(content, content.index(b"\x18\x0f20") + 5),
        "another event's": other.read_bytes(),
        "cut short": content[:100],
    }
    token.unlink()
    if harm in harmed:  # under the name that the new content would have, so that only the checks can tell
        token = token.with_name(f"{token.name[:16]}-{hashlib.sha256(harmed[harm]).hexdigest()[:16]}.tsr")
        token.write_bytes(harmed[harm])
    assert "`prereg timestamp demo`" in frozen.prereg("verify", status=10).text
    assert frozen.score().status() == 10
    token.unlink(missing_ok=True)
    frozen.prereg("timestamp", "demo", status=0)
    frozen.prereg("verify", status=0)


@pytest.mark.parametrize(
    "trouble", ["down", "slow", "a web page", "another digest", "a bad signature", "a refusal"]
)
def test_an_authority_in_trouble_leaves_no_half_made_freeze(lab, authority, monkeypatch, trouble):
    monkeypatch.setattr(tokens, "PATIENCE", 0.3 if trouble == "slow" else 20)
    answers = {
        "slow": lambda query: time.sleep(1) or b"",
        "a web page": lambda query: b"<html>",
        "another digest": lambda query: authority.reply(flipped(query, 30)),
        "a bad signature": lambda query: flipped(answer := authority.reply(query), len(answer) - 2),
        "a refusal": lambda query: authority.reply(authority.openssl("ts -query -sha1 -digest " + "0" * 40)),
    }
    if trouble == "down":
        authority.close()
    authority.answer = answers.get(trouble)
    assert "Nothing was written" in drawing(lab, authority).prereg("freeze", "demo", status=10).text
    assert not list(lab.root.glob("prereg/ledger/**/*.*"))


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ("[1, 2, 3]", "{draw: 0}", "hypotheses.yaml:7: studies.demo.arms.base: write the seeds as {draw: N}"),
        ("[1, 2, 3]", "{draw: 2, first: 1}", "write the seeds as"),
        ("    runner:", "    timestamp: file:///x\n    runner:", "must start with http"),
        ("    runner:", "    timestamp: https://me:secret@example.org\n    runner:", "no user name"),
    ],
)
def test_a_bad_plan(lab, old, new, says):
    lab.edit(PLAN, old, new)
    assert says in lab.prereg("freeze", "demo", status=10).text
