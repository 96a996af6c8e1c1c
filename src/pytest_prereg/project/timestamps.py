"""What a study's timestamp tokens show, and whether they are sound."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..errors import PreregError, count, one_line
from ..paths import TIMESTAMPS
from ..plan.draws import drawn_seeds
from ..storage.documents import refuse_pointer
from ..storage.format import EventBody
from ..storage.ledger import Event, dated_part, draws_from_the_file
from .study import Study
from .trust import Fault, Kind

if TYPE_CHECKING:
    from cryptography.x509 import Certificate

    from ..storage.tokens import Token


class Roots(NamedTuple):
    """The certificates of the authorities that a reviewer believes."""

    file: Path
    certificates: list[Certificate]

    @classmethod
    def read(cls, file: Path) -> Roots:
        from ..storage.tokens import read_roots

        try:
            return cls(file, read_roots(file.read_bytes()))
        except ValueError:
            raise PreregError(
                f"{file} holds no certificate in PEM form. `openssl x509 -inform der` converts one."
            ) from None


def _read(file: Path, event: Event[EventBody]) -> Token:
    from ..storage.tokens import Token

    refuse_pointer(content := file.read_bytes())
    token = Token(content)
    token.require_for(dated_part(event.body))
    if not hashlib.sha256(content).hexdigest().startswith(file.stem.partition("-")[2]):
        raise PreregError("was altered: it does not have the digest in its name")
    return token


def token_of(event: Event[EventBody]) -> Token | None:
    """None if the event has no sound token. An unsound one is a fault."""
    try:
        return next((_read(file, event) for file in event.ledger.token_files(event)), None)
    except PreregError:
        return None


def faults(study: Study, roots: Roots | None = None) -> Iterator[Fault]:
    ledger, renew = study.ledger, study.command("timestamp")
    way_out = f"Restore it. With no copy, delete what is left and get a new one with `{renew}`."
    required = {version for version in ledger.versions if version.body["plan"].get("timestamp")}
    for event in ledger.events.values():
        files = ledger.token_files(event)
        if event in required and not files:
            problem = f"the token of {event.path} is gone from {ledger.folder}/{TIMESTAMPS}"
            yield Fault(Kind.TOKEN, f"{problem}. {way_out}")
        for file in files:
            path = file.relative_to(study.root).as_posix()
            try:
                token = _read(file, event)
            except PreregError as error:
                yield Fault(Kind.TOKEN, f"{path} {error}. {way_out}")
                continue
            if roots and not token.root_among(roots.certificates):
                problem = f"is signed by {_name(token.signer)}, for whom no root in {roots.file.name} vouches"
                yield Fault(Kind.TOKEN, f"{path} {problem}. If you believe that authority, add its root.")


def _name(certificate: Certificate) -> str:
    return one_line(certificate.subject.rfc4514_string())


def _vouching(study: Study, token: Token, roots: Roots | None) -> tuple[bool, str]:
    """Whether a root from outside the project vouches for a token's signer, and that in words."""
    from cryptography.hazmat.primitives.hashes import SHA256

    own = "came with the project and proves nothing by itself"
    if not roots or not (root := token.root_among(roots.certificates)):
        return False, f"whose certificate {own}: check it with `prereg verify --roots FILE`"
    whose = f"under the root {_name(root)} (SHA-256 {root.fingerprint(SHA256()).hex()[:16]})"
    if roots.file.resolve().is_relative_to(study.root):
        return False, f"{whose}, which {own}: get that root from the authority"
    return True, f"{whose}, which you chose"


def order(study: Study, roots: Roots | None = None) -> Iterator[str]:
    """What the tokens show, in sentences. A token dates the plan, and only seeds drawn from it date runs."""
    ledger = study.ledger
    tokens = {event: token for event in ledger.events.values() if (token := token_of(event))}
    if not tokens or not ledger.current:
        return
    for version in ledger.versions:
        if token := tokens.get(version):
            signer = f"{_name(token.signer)}, {_vouching(study, token, roots)[1]}"
            yield (
                f"event {version.body['number']} ({version.kind}) existed on "
                f"{token.time:%Y-%m-%d at %H:%M:%S} UTC, says {signer}."
            )
    if bare := [str(version.body["number"]) for version in ledger.versions if version not in tokens]:
        yield f"these versions of the plan have no timestamp: event {', '.join(bare)}."
    for name in study.plan.registered_sets:
        run_set, version = study.sets[name], ledger.drawn_from(ledger.current, name)
        token, number = tokens.get(version), version.body["number"]
        seeds = set(drawn_seeds(study.plan.origins[name], name, max(map(len, run_set.units.values()))))
        is_origin = token and (draws_from_the_file(version) or version.body.get("origin") == token.origin)
        dated = sum(run.key.unit in seeds for run in run_set.counted) if is_origin else 0
        derive = f"the seeds of {count(dated, 'run')} in {name} derive from"
        if dated and draws_from_the_file(version):
            yield (
                f"timestamp order shown only in part: {derive} the file of the token of event {number}, as "
                "an earlier release drew them. The plan came before them, but that file can be respelt, so "
                "the author could have chosen among seeds."
            )
        elif dated and token:
            doubt = "" if _vouching(study, token, roots)[0] else ", if the authority is genuine"
            yield (
                f"timestamp order shown{doubt}: {derive} the token of event {number}, so the plan as it "
                "stood then came before them."
            )
        if rest := len(run_set.counted) - dated:
            undated = f"{count(rest, 'run')} in {name}, whose seeds derive from no token that is here"
            yield f"timestamp order not shown for {undated}."
