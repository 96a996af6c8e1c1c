"""Holds the runs that one process makes to the code of their set's other runs."""

import json
from time import monotonic

from ..errors import PreregError, listing
from ..files import document_id
from ..paths import files_matching
from ..plan.gate import input_patterns
from ..plan.schema import REHEARSAL
from ..project import code, inputs, tree
from ..project.study import Study
from ..storage.format import Code
from ..storage.listings import MOST_INLINE, Listing, write_listing
from ..storage.runs import StoredRun
from ..storage.runsets import RunSet
from .attempt import Scope, Used

COMPARE_EVERY = 10
"""Seconds after which unchanged code is compared with the set's again, since other processes add runs too."""


def inline(files: Code) -> Code:
    """As many of a run's files as its manifest has room for: the modules, and then data."""
    ordered = sorted(files, key=lambda name: (not name.endswith(".py"), name))
    return {name: files[name] for name in sorted(ordered[: 2 * MOST_INLINE])}


def scope_of(study: Study, run_set: RunSet, files: tree.Tree) -> Scope:
    root, plan = study.root, study.plan
    for pattern in plan.code:
        if not files_matching(root, pattern):
            raise PreregError(f"{pattern} is listed under `code` but names no file. Mend the list.")
    first, *others = (plan.settings_of(run_set.name, arm) for arm in plan.arms)
    shared = {name: value for name, value in first.items() if all(one.get(name) == value for one in others)}
    return Scope(
        listed=frozenset(files.listed),
        presumed=files.presumed,
        is_declared=bool(plan.code),
        frozen=frozenset(study.snapshot.files),
        inputs=set(files_matching(root, *input_patterns(plan, run_set.name))),
        data=tree.data_files(root, plan),
        shared_inputs=code.shared_inputs(run_set.counted),
        basis=document_id([inputs.digests(study), shared]),
    )


class SetCode:
    """What the runs of one set have had, and the project's files as this process last listed them.

    `before` refuses a run whose code is known to differ. Most of a run's files show only as it reads them, so
    `after` refuses to go on from one that turned out to differ. Each reads the stored runs again only when
    something is new to it.
    """

    def __init__(self, study: Study, earlier: RunSet) -> None:
        self.study, self._earlier = study, earlier
        self._had = code.together(earlier.counted)
        """Every file that is known to be some run's code."""
        self._trees = {run.listings[0] for run in earlier.counted if run.listings}
        self._latest = code.latest_tree(earlier.counted)
        self._known: Code = {}
        """Every file of the runs that were made here."""
        self._last: Code = {}
        """The files of the last of them, which the next is likely to read too."""
        self._written: set[str] = set()
        self._list_the_tree()
        self.scope = scope_of(study, earlier, self._tree)

    def _list_the_tree(self) -> None:
        self._tree = tree.Tree(self.study.root, self.study.plan, self._latest)
        self._listings: dict[bool, Listing] = {}
        self._admitted: dict[str, float] = {}

    def _news(self, files: Code) -> list[str]:
        """The files that no run made here has had in this form."""
        return [name for name, digest in files.items() if self._known.get(name) != digest]

    def _doubtful(self, files: Code) -> Code:
        """The files of a run that another run had in another form, as its code or in its listing."""
        return {
            name: files[name]
            for name in self._news(files)
            if self._had.get(name, files[name]) != files[name]
            or any(one.blob(name) not in (None, self._tree.blobs.get(name)) for one in self._trees)
        }

    def _created(self, used: Used) -> Code:
        """The files that a run looked for and read, and that were not there for some earlier run."""
        found = (path for path in used.looked_for if path in used.code and path in self._tree.blobs)
        new = (path for path in found if not all(one.blob(path) for one in self._trees))
        return {f"./{path}": self._tree.blobs[path] for path in new}

    def _follow_the_tree(self, used: Used) -> None:
        """List the project's files anew, if one that a run has is no longer as it was listed."""
        if not self._written.issuperset(used.written):
            self._written, self._listings = self._written | used.written, {}
        paths = self._news(used.code)
        if used.presumes and self._tree.has_many:
            paths += self._tree.presumed
        if paths and self._tree.is_stale(set(paths) - self._written):
            self._list_the_tree()

    def before(self, used: Used, facts: Code, runner: str | None) -> None:
        """Refuse a run whose code is known to differ. `facts` and `runner` are those of its stamp."""
        study = self.study
        if self._earlier.name == REHEARSAL:
            return
        self._follow_the_tree(used)
        # A module stays as it was loaded, but any other file may be read again.
        others = {name: digest for name, digest in (self._last | used.code).items() if name[-3:] != ".py"}
        edited = code.digests(study.root, code.edited(study.root, others))
        identity = document_id([facts, used.presumes, edited, self._doubtful(used.code)])
        if identity in self._admitted and monotonic() - self._admitted[identity] < COMPARE_EVERY:
            return
        earlier = study.sample_of(self._earlier.name) if self._last else self._earlier
        coming = facts | used.code | {name: edited[name] for name in edited.keys() & used.code.keys()}
        # A file that no earlier run has had is compared with their listings.
        paths = {*coming, *(self._tree.presumed if used.presumes else ())}
        paths -= code.together(earlier.counted).keys() | self._written
        coming |= {f"./{path}": self._tree.blobs[path] for path in paths & self._tree.blobs.keys()}
        on_disk = code.on_disk(study, earlier)
        now = on_disk | coming | {code.WHOLE_RUNNER: runner}
        changed = [
            name for name in code.unaccepted(study, earlier, now) if name in coming or self._counts(name)
        ]
        file = code.refusal_file(study, earlier.name)  # so that an amendment can accept what was refused
        if changed:
            file.parent.mkdir(exist_ok=True)
            file.write_text(json.dumps({name: now.get(name) for name in changed if not on_disk.get(name)}))
            raise self._refusal(changed)
        file.unlink(missing_ok=True)
        self._admitted[identity] = monotonic()

    def _counts(self, name: str) -> bool:
        """False of a log or an output that earlier runs took for code, and the user has since ruled out."""
        study, patterns, path = self.study, self.study.plan.code, name.removeprefix("./")
        if path.endswith(".py") or path == code.WHOLE_RUNNER or not code.is_file(path):
            return True
        narrowed = any(version.snapshot.plan.code != patterns for version in study.ledger.versions)
        if path in self._tree.listed and not (patterns and (narrowed or not self._earlier.registered)):
            return True
        return path in study.snapshot.files or path in files_matching(study.root, *patterns)

    def _refusal(self, changed: list[str]) -> PreregError:
        study, run_set = self.study, self._earlier
        harmless = f" {code.harmless_hint(study)}" if run_set.registered else ""
        ways = f"set the earlier runs aside with `{study.command('retract', run_set.name)} --reason ...`"
        if study.frozen:
            ways = (
                f"accept both with `{study.command('amend')} --reason ...`, after which an entry that reads "
                f"runs of both is shown as mixed code and does not confirm; or {ways}"
            )
        return PreregError(
            f"the code has changed since the earlier runs of {run_set.name}: {listing(changed)}. No further "
            f"run was started, so undoing the edit costs nothing.{harmless} Otherwise {ways}."
            f"{code.not_code_hint(study.root, study.plan, changed)}"
        )

    def to_store(self, used: Used) -> tuple[Code, tuple[Listing, ...]]:
        """The code for a run's manifest, and its listings: of the tree, and of any code that is left over."""
        folder, files = (self.study.root / self._earlier.folder).parent, inline(used.code)
        self._follow_the_tree(used)
        try:
            if used.presumes not in self._listings:
                listed = self._tree.listing(as_code=used.presumes, but=self._written)
                self._listings[used.presumes] = self._latest = write_listing(folder, listed)
            more = [write_listing(folder, dict(rest))] if (rest := used.code.items() - files.items()) else []
        except OSError:  # there is no room for them, so the manifest has to hold what it can
            return used.code, ()
        return files | self._created(used), (self._listings[used.presumes], *more)

    def after(self, run: StoredRun, used: Used) -> None:
        """Take in a stored run's code, and refuse to go on if it differs from that of the others."""
        if run.failed or self._earlier.name == REHEARSAL:
            return
        created = self._created(used)
        is_new = self._doubtful(used.code) or self._news(created) or set(run.listings[:1]) - self._trees
        self._trees.update(run.listings[:1])
        self._known |= used.code | created
        self._had |= used.code
        self._last = inline(used.code)
        if not is_new:
            return
        if changed := code.unaccepted(self.study, self.study.sample_of(self._earlier.name), used.code):
            raise PreregError(f"the last run differs from earlier ones in {listing(changed)}.")
