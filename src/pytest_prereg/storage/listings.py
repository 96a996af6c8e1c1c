"""Listings: the digests of a project's files, stored once for all the runs that had them."""

import hashlib
import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from ..errors import PreregError
from ..files import document_id, to_json, write_whole
from .documents import read_document
from .format import FORMAT, Code, ListingDocument

MOST_INLINE = 100
"""Files of one kind that a run's own manifest names. Any more go in a listing."""
_PREFIX = "files-"


def unnamed(path: str) -> str:
    """What a listing calls a file that is no code of its runs, and whose name is nobody's business."""
    return f"/{hashlib.sha256(os.fsencode(path)).hexdigest()[:12]}"


class Listing:
    """A stored listing, which is read when it is first needed. `folder` holds a study's sets."""

    def __init__(self, folder: str | Path, listing_id: str) -> None:
        self.id, self.file = listing_id, Path(folder, f"{_PREFIX}{listing_id}.json")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Listing) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    @cached_property
    def _document(self) -> ListingDocument:
        try:
            return read_document(self.file, self.id)
        except PreregError as error:
            raise PreregError(f"{self.file.name} {error}") from None

    @cached_property
    def base(self) -> "Listing | None":
        """The whole listing of which this one holds only the changes."""
        return Listing(self.file.parent, base) if (base := self._document["base"]) else None

    @cached_property
    def _read(self) -> tuple[Code, str | None]:
        try:
            files = {**(self.base._document["files"] if self.base else {}), **self._document["files"]}
        except PreregError as error:
            return {}, str(error)
        return {name: digest for name, digest in files.items() if digest}, None

    @property
    def files(self) -> Code:
        return self._read[0]

    @property
    def problem(self) -> str | None:
        """Why it cannot be read, if it cannot. It then has no files."""
        return self._read[1]

    @cached_property
    def code(self) -> Code:
        """The part that is its runs' code."""
        return {name: digest for name, digest in self.files.items() if not name.startswith("/")}

    def blob(self, path: str) -> str | None:
        """Git's id for a file as it then was, whether or not it was code."""
        return self.files.get(f"./{path}") or self.files.get(unnamed(path))


def write_listing(folder: Path, files: Mapping[str, str]) -> Listing:
    """Store a listing, as its changes from an earlier one where that is much shorter."""
    document: ListingDocument = {"format": FORMAT, "base": None, "files": dict(sorted(files.items()))}
    # A study has listings of its tree and of what its runs read. The largest of each kind is a whole one.
    for file in sorted(folder.glob(f"{_PREFIX}*.json"), key=lambda file: -file.stat().st_size)[:2]:
        earlier = Listing(folder, file.stem.removeprefix(_PREFIX))
        if earlier.problem or earlier.base:
            continue
        names = sorted({name for name, _ in earlier.files.items() ^ files.items()})
        if not names:
            return earlier
        if 2 * len(names) < len(document["files"]):
            changes = {name: files.get(name) for name in names}
            document = {"format": FORMAT, "base": earlier.id, "files": changes}
    listing = Listing(folder, document_id(document))
    write_whole({listing.file: to_json(document)}, within=folder)
    return listing
