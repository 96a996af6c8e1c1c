"""A second way to resample an entry, for firmness to check the first against."""

from dataclasses import replace

from .axes import Axes
from .experiments import Recipe
from .method import ROTATIONS, SHAPE, SHAPELESS, Method, can_blend, rounding_decides
from .probes import Evaluate, Path, numeric, rotations
from .strays import Search


def second_method(evaluate: Evaluate, method: Method) -> Method | None:
    """The other way to resample an entry, where a few units cannot say which is the nearer to the truth.

    Blends smooth away the ties and gaps on which a median or a rank turns. A few whole runs never leave the
    range of the real ones. Either fault can make a verdict look surer than it is.
    """
    axes, recipe = method.axes.without_exclusions(), method.recipe
    blendable = [query for query in method.queries if can_blend(axes, query)]
    if not recipe.whole:
        if recipe.bounded.isdisjoint(blendable):
            return None
        return replace(method, recipe=replace(recipe, whole=True), obstacle=SHAPE)

    few = any(len(axes.roster(query).kept[query.arm]) <= SHAPELESS for query in blendable)
    blends = replace(recipe, whole=False, bounded=frozenset(method.queries))
    if not few or recipe.by_name or not all(_bears_blends(evaluate, axes, p, blends) for p in method.paths):
        return None
    return replace(method, recipe=blends, obstacle=None)


def _states(path: Path) -> list[str]:
    return [result.state for result in path.results]


def _bears_blends(evaluate: Evaluate, axes: Axes, path: Path, blends: Recipe) -> bool:
    """Whether a path through the rules asks for nothing that only real runs have."""
    if any(check.op in ("==", "!=") for result in path.results for check in numeric(result)):
        return False
    # An identity between a run's values breaks even where means and covariances are kept.
    unturned, *turned = (
        Path.taken(evaluate, arrays, axes.data)
        for arrays in rotations(path.arrays, axes, ROTATIONS, 1, blends)
    )
    if not (alike := [other for other in turned if _states(other) == _states(path)]):
        return False
    for i, result in enumerate(path.results):
        if rounding_decides(result, [other.results[i] for other in (unturned, *turned)]):
            return False
        # A rotation has no ties, which would make a median look like a count.
        if Search(evaluate, alike[0], i, axes, by_name=False).turns_on_the_tails():
            return False
    return True
