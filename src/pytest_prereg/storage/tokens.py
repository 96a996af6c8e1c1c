"""RFC 3161 timestamp tokens: asking an authority for one, and checking one with no network.

The libraries are imported here and nowhere else, and only for a study that has tokens.
"""

import hashlib
import queue
import secrets
import threading
import urllib.request
from datetime import datetime
from typing import Any, ClassVar

from asn1crypto import cms, core, tsp
from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa, utils
from cryptography.x509 import verification

from ..errors import PreregError, one_line

PATIENCE = 20.0
"""Seconds for the authority's whole answer."""
MAX_BYTES = 1_000_000
_HASHES = {"sha256": hashes.SHA256(), "sha384": hashes.SHA384(), "sha512": hashes.SHA512()}


class _Response(core.Sequence):
    """As `tsp.TimeStampResp`, which wrongly requires a token of a refusal too."""

    _fields: ClassVar = [("status", tsp.PKIStatusInfo), ("token", cms.ContentInfo, {"optional": True})]


class Token:
    """An authority's signed statement that a message existed at a time.

    Making one checks that it is signed by the certificate that it carries. Anyone can make such a
    certificate, so only `root_among` says whether the signer is to be believed. An error's message goes on
    from a name for the token, which the caller puts before it. Real authorities do not sort their sets as DER
    demands, so it is read as BER.
    """

    def __init__(self, content: bytes) -> None:
        try:
            self._read(_Response.load(content))
        except InvalidSignature:
            raise PreregError("does not have its signer's signature") from None
        except (ValueError, LookupError, TypeError, UnsupportedAlgorithm, x509.InvalidVersion) as error:
            raise PreregError(
                f"is no timestamp token that can be checked ({one_line(str(error)):.100})"
            ) from None

    def _read(self, response: _Response) -> None:
        status = response["status"].native
        if status["status"] not in ("granted", "granted_with_mods"):
            raise PreregError(f"is a refusal ({one_line(' '.join(status['status_string'] or ()))})")
        signed = response["token"]["content"]
        [info] = signed["signer_infos"]
        carried = [choice.chosen for choice in signed["certificates"] if choice.name == "certificate"]
        self.certificates = [x509.load_der_x509_certificate(one.dump()) for one in carried]
        places = [place for place, one in enumerate(carried) if _identifies(info["sid"], one)]
        self.signer = self.certificates[places[0]]
        statement = bytes(signed["encap_content_info"]["content"])
        signature = _checked_signature(info, statement, self.signer)
        self.origin = hashlib.sha256(statement + f"{signature:x}".encode()).hexdigest()
        """What seeds are drawn from. Only the authority could have made it, and it has one spelling."""
        stated = tsp.TSTInfo.load(statement)
        self.time: datetime = stated["gen_time"].native
        self.nonce: int | None = stated["nonce"].native
        self.digest: bytes = stated["message_imprint"]["hashed_message"].native

    def require_for(self, message: bytes) -> None:
        if self.digest != hashlib.sha256(message).digest():
            raise PreregError("is a token for something other than this event")

    def root_among(self, roots: list[x509.Certificate]) -> x509.Certificate | None:
        """The one of `roots` under which the signer was a timestamp authority at the token's time."""
        anything, either = verification.ExtensionPolicy.permit_all(), verification.Criticality.AGNOSTIC
        policy = verification.PolicyBuilder().store(verification.Store(roots)).time(self.time)
        policy = policy.extension_policies(
            ca_policy=anything.require_present(x509.BasicConstraints, either, None),
            ee_policy=anything.require_present(x509.ExtendedKeyUsage, either, _require_time_stamping),
        )
        try:
            return policy.build_client_verifier().verify(self.signer, self.certificates).chain[-1]
        except verification.VerificationError:
            return None


def _require_time_stamping(_policy: Any, _certificate: Any, usages: x509.ExtendedKeyUsage) -> None:
    if x509.ExtendedKeyUsageOID.TIME_STAMPING not in usages:
        raise ValueError("the certificate is not for timestamps")


def _identifies(identifier: cms.SignerIdentifier, certificate: Any) -> bool:
    named = identifier.chosen
    if identifier.name == "subject_key_identifier":
        return bool(named.native == certificate.key_identifier)
    return (named["issuer"], named["serial_number"].native) == (certificate.issuer, certificate.serial_number)


def _checked_signature(info: cms.SignerInfo, statement: bytes, signer: x509.Certificate) -> int:
    """The part of a sound signature that nobody but its signer can vary, as a number."""
    algorithm = _HASHES[info["digest_algorithm"]["algorithm"].native]
    covered = info["signed_attrs"].untag().dump()
    attributes = {attribute["type"].native: attribute["values"] for attribute in info["signed_attrs"]}
    if attributes["message_digest"][0].native != hashlib.new(algorithm.name, statement).digest():
        raise InvalidSignature
    key, signature = signer.public_key(), info["signature"].native
    if isinstance(key, ec.EllipticCurvePublicKey):
        key.verify(signature, covered, ec.ECDSA(algorithm))
        return utils.decode_dss_signature(signature)[0]  # anyone can negate the other half
    if not isinstance(key, rsa.RSAPublicKey):
        raise ValueError("its key is neither RSA nor ECDSA")
    if info["signature_algorithm"].signature_algo == "rsassa_pss":
        key.verify(signature, covered, padding.PSS(padding.MGF1(algorithm), padding.PSS.AUTO), algorithm)
    else:
        key.verify(signature, covered, padding.PKCS1v15(), algorithm)
    return int.from_bytes(signature)


def read_roots(content: bytes) -> list[x509.Certificate]:
    return x509.load_pem_x509_certificates(content)


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Only the address that the user named is contacted."""

    def redirect_request(self, *arguments: Any) -> None:
        return None


def _post(url: str, query: bytes) -> bytes:
    answers: queue.SimpleQueue[bytes | Exception] = queue.SimpleQueue()

    def ask() -> None:
        try:
            request = urllib.request.Request(url, query, {"Content-Type": "application/timestamp-query"})
            with urllib.request.build_opener(_NoRedirects).open(request, timeout=PATIENCE * 2) as response:
                answers.put(response.read(MAX_BYTES))
        except Exception as error:
            answers.put(error)

    # In a thread, since a socket's own timeout starts again with each byte that trickles in.
    threading.Thread(target=ask, daemon=True).start()
    try:
        answer = answers.get(timeout=PATIENCE)
    except queue.Empty:
        raise PreregError(f"did not come within {PATIENCE:g} s") from None
    if isinstance(answer, Exception):
        raise PreregError(f"did not come ({one_line(str(answer))})")
    return answer


def request_token(url: str, message: bytes) -> bytes:
    """The authority is sent the message's SHA-256, and nothing else of it."""
    imprint = {"hash_algorithm": {"algorithm": "sha256"}, "hashed_message": hashlib.sha256(message).digest()}
    nonce = secrets.randbits(63)
    query = tsp.TimeStampReq({"version": "v1", "message_imprint": imprint, "nonce": nonce, "cert_req": True})
    try:
        token = Token(content := _post(url, query.dump()))
        token.require_for(message)
        if token.nonce != nonce:
            raise PreregError("is one to an earlier request")
    except PreregError as error:
        raise PreregError(
            f"the answer of the timestamp authority at {url} {error}. Nothing was written. Try again, or "
            "name another."
        ) from None
    return content
