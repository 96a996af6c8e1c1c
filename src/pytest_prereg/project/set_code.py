"""Holds the runs that one process makes to the code of their set's other runs."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from time import monotonic
from typing import TYPE_CHECKING, Any

from ..errors import PreregError, listing
from ..files import document_id
from ..plan.gate import inputs_of
from ..plan.schema import REHEARSAL, StudyPlan
from ..storage.format import Code
from ..storage.listings import MOST_INLINE, Listing, write_listing
from ..storage.runs import StoredRun
from ..storage.runsets import RunSet
from . import code, inputs, tree
from .code import Scope, Used

if TYPE_CHECKING:
    from .study import Study

COMPARE_EVERY = 10
"""Seconds after which unchanged code is compared with the set's again, since other processes add runs too."""


def inline(files: Code) -> Code:
    """As many of a run's files as its manifest has room for: the modules, and then data."""
    if len(files) > 2 * MOST_INLINE:
        ordered = sorted(files, key=lambda name: (not name.endswith(".py"), name))
        files = {name: files[name] for name in ordered[: 2 * MOST_INLINE]}
    return dict(sorted(files.items()))


def _shared_settings(plan: StudyPlan, run_set: str) -> dict[str, Any]:
    first, *others = (plan.settings_of(run_set, arm) for arm in plan.arms)
    return {name: value for name, value in first.items() if all(one.get(name) == value for one in others)}


class SetCode:
    """What the runs of one set have had, and the project's files as this process last listed them.

    `before` refuses a run whose code is known to differ. Most of a run's files show only as it reads them, so
    `after` refuses to go on from one that turned out to differ. Each compares with the stored runs, which
    `read_again` gives, only when something is new to it.
    """

    def __init__(self, study: Study, earlier: RunSet, read_again: Callable[[], RunSet]) -> None:
        self.study, self._earlier, self._read_again = study, earlier, read_again
        root, plan, runs = study.root, study.plan, earlier.counted
        for pattern in plan.code:
            if not tree.matching(root, [pattern]):
                raise PreregError(f"{pattern} is listed under `code` but names no file. Mend the list.")
        self._folder = (root / earlier.folder).parent
        self._had = code.together(runs)
        self._trees = {run.listings[0] for run in runs if run.listings}
        self._latest = code.latest_tree(runs)
        self._known: Code = {}
        """Every file of the runs that were made here."""
        self._last: Code = {}
        self._admitted: dict[str, float] = {}
        self._written: set[str] = set()
        self._has_begun = False
        self._list_the_tree()
        self.scope = Scope(
            listed=set(self._tree.listed),
            presumed=self._tree.presumed,
            is_declared=bool(plan.code),
            frozen=frozenset(study.snapshot.files),
            inputs=tree.matching(root, inputs_of(plan, earlier.name)),
            data=tree.data_files(root, plan),
            shared_inputs=code.shared_inputs(runs),
            basis=document_id([inputs.digests(study), _shared_settings(plan, earlier.name)]),
        )

    def _list_the_tree(self) -> None:
        self._tree = tree.Tree(self.study.root, self.study.plan, self._latest)
        self._listings: dict[bool, Listing] = {}

    def _news(self, used: Used) -> list[str]:
        return [name for name, digest in used.code.items() if self._known.get(name) != digest]

    def _doubtful(self, used: Used) -> Code:
        """The files of a run that another run had in another form, as its code or in its listing."""
        return {
            name: used.code[name]
            for name in self._news(used)
            if self._had.get(name, used.code[name]) != used.code[name]
            or any(one.blob(name) not in (None, self._tree.blobs.get(name)) for one in self._trees)
        }

    def _follow_the_tree(self, used: Used) -> None:
        """List the project's files anew, if one that a run has is no longer as it was listed."""
        if not self._written.issuperset(used.written):
            self._written, self._listings = self._written | used.written, {}
        paths = self._news(used)
        if used.presumes and self._tree.has_many:
            paths += self._tree.presumed
        if paths and self._tree.is_stale(set(paths) - self._written):
            self._list_the_tree()
            self._admitted.clear()

    def before(self, used: Used, facts: Code, runner: str | None) -> None:
        """`facts` and `runner` are those of the run's stamp."""
        study = self.study
        if self._earlier.name == REHEARSAL:
            return
        self._follow_the_tree(used)
        # A module stays as it was loaded, but any other file may be read again.
        others = {name: digest for name, digest in (self._last | used.code).items() if name[-3:] != ".py"}
        edited = code.digests(study.root, code.edited(study.root, others))
        coming = facts | used.code | {name: edited[name] for name in edited.keys() & used.code.keys()}
        identity = document_id([facts, used.presumes, edited, self._doubtful(used)])
        if identity in self._admitted and monotonic() - self._admitted[identity] < COMPARE_EVERY:
            return
        earlier = self._read_again() if self._has_begun else self._earlier
        # A file that no earlier run has had is compared with their listings.
        paths = {*coming, *(self._tree.presumed if used.presumes else ())}
        paths -= code.together(earlier.counted).keys() | self._written
        coming |= {f"./{path}": self._tree.blobs[path] for path in paths & self._tree.blobs.keys()}
        changed = code.unaccepted(study, earlier, code.on_disk(study, earlier) | coming)
        # An empty digest is compared with none.
        code.require_same(study, earlier, dict.fromkeys(self._no_longer_code(changed), "") | coming, runner)
        self._admitted[identity] = monotonic()

    def _no_longer_code(self, names: Iterable[str]) -> list[str]:
        """The logs and outputs among `names` that earlier runs took for code, and the user has ruled out."""
        study = self.study
        if not (files := [name for name in names if code.is_file(name) and not name.endswith(".py")]):
            return []
        kept = {*study.snapshot.files, *tree.matching(study.root, study.plan.code)}
        narrowed = any(version.snapshot.plan.code != study.plan.code for version in study.ledger.versions)
        if not (study.plan.code and (narrowed or not self._earlier.registered)):
            kept.update(self._tree.listed)
        return [name for name in files if name.removeprefix("./") not in kept]

    def listings_for(self, used: Used) -> tuple[Listing, ...]:
        """Store the listing of the tree that a run had, and of the files that its manifest cannot hold."""
        self._has_begun = True
        self._follow_the_tree(used)
        if used.presumes not in self._listings:
            files = self._tree.listing(as_code=used.presumes, but=self._written)
            self._listings[used.presumes] = self._latest = write_listing(self._folder, files)
        if len(used.code) > 2 * MOST_INLINE:
            more = dict(used.code.items() - inline(used.code).items())
            return self._listings[used.presumes], write_listing(self._folder, more)
        return (self._listings[used.presumes],)

    def after(self, run: StoredRun, used: Used) -> None:
        if run.failed or self._earlier.name == REHEARSAL:
            return
        could_differ = self._doubtful(used) or not self._trees.issuperset(run.listings[:1])
        self._trees.update(run.listings[:1])
        self._known |= used.code
        self._had |= used.code
        self._last = inline(used.code)
        if could_differ and (changed := code.unaccepted(self.study, self._read_again(), used.code)):
            raise PreregError(f"the last run differs from earlier ones in {listing(changed)}.")
