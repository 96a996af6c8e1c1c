"""RFC 3161 timestamp tokens: asking an authority for one, and checking one with no network.

The libraries are imported here and nowhere else, and only for a study that has tokens.
"""

import hashlib
import queue
import threading
import urllib.request
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from asn1crypto import tsp
from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from rfc3161_client import (
    HashAlgorithm,
    TimestampRequestBuilder,
    VerificationError,
    VerifierBuilder,
    decode_timestamp_response,
)

from ..errors import PreregError, one_line

PATIENCE = 20.0
"""Seconds for the authority's whole answer."""
MAX_BYTES = 1_000_000
_HASHES = {"sha256": hashes.SHA256(), "sha384": hashes.SHA384(), "sha512": hashes.SHA512()}


class Token:
    """An authority's signed statement that `message` existed at a time.

    Making one checks that it is for that message, and signed by the certificate that it carries. Anyone can
    make such a certificate, so only `root_among` says whether the signer is to be believed. An error's
    message goes on from a name for the token, which the caller puts before it.
    """

    def __init__(self, content: bytes, message: bytes) -> None:
        self._message = message
        try:
            self._response = decode_timestamp_response(content)
            if self._response.status != 0:
                raise PreregError(f"is a refusal ({one_line(' '.join(self._response.status_string))})")
            certificates = list(map(x509.load_der_x509_certificate, self._response.signed_data.certificates))
            [signer] = self._response.signed_data.signer_infos
            named = (signer.issuer, signer.serial_number)
            [self.signer] = [one for one in certificates if (one.issuer, one.serial_number) == named]
            _check_signature(content, self.signer)
        except InvalidSignature:
            raise PreregError("does not have its signer's signature") from None
        except (ValueError, KeyError, TypeError) as error:
            raise PreregError(
                f"is no timestamp token that can be checked ({one_line(str(error)):.100})"
            ) from None
        if self._response.tst_info.message_imprint.message != hashlib.sha256(message).digest():
            raise PreregError("is a token for something other than this event")

    @property
    def time(self) -> datetime:
        return self._response.tst_info.gen_time

    @property
    def nonce(self) -> int | None:
        return self._response.tst_info.nonce

    def root_among(self, roots: Iterable[x509.Certificate]) -> x509.Certificate | None:
        """The root under which the signer was a timestamp authority at the token's time."""
        for root in roots:
            try:
                VerifierBuilder(roots=[root]).build().verify_message(self._response, self._message)
            except VerificationError:
                continue
            return root
        return None


def _check_signature(content: bytes, signer: x509.Certificate) -> None:
    """rfc3161-client checks a signature only together with its chain, and a token seldom carries its root."""
    signed = tsp.TimeStampResp.load(content)["time_stamp_token"]["content"]
    [info] = signed["signer_infos"]
    algorithm = _HASHES[info["digest_algorithm"]["algorithm"].native]
    attributes = {attribute["type"].native: attribute["values"] for attribute in info["signed_attrs"]}
    statement = bytes(signed["encap_content_info"]["content"])
    if attributes["message_digest"][0].native != hashlib.new(algorithm.name, statement).digest():
        raise InvalidSignature
    key, signature, covered = (
        signer.public_key(),
        info["signature"].native,
        info["signed_attrs"].untag().dump(),
    )
    if isinstance(key, ec.EllipticCurvePublicKey):
        key.verify(signature, covered, ec.ECDSA(algorithm))
    elif not isinstance(key, rsa.RSAPublicKey):
        raise ValueError("its key is neither RSA nor ECDSA")
    elif info["signature_algorithm"].signature_algo == "rsassa_pss":
        key.verify(signature, covered, padding.PSS(padding.MGF1(algorithm), padding.PSS.AUTO), algorithm)
    else:
        key.verify(signature, covered, padding.PKCS1v15(), algorithm)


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
    query = TimestampRequestBuilder().data(message).hash_algorithm(HashAlgorithm.SHA256).build()
    try:
        content = _post(url, query.as_bytes())
        if Token(content, message).nonce != query.nonce:
            raise PreregError("is one to an earlier request")
    except PreregError as error:
        raise PreregError(
            f"the answer of the timestamp authority at {url} {error}. Nothing was written. Try again, or "
            "name another."
        ) from None
    return content
