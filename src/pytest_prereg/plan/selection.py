"""Picks runs by what `--only` names: arms, and the levels of factors."""

from collections.abc import Sequence

from ..errors import PreregError, suggest
from .schema import Key, Level, StudyPlan


def _is_level(level: Level | None, text: str) -> bool:
    try:
        return level == text if isinstance(level, str) else level == float(text)
    except ValueError:
        return False


def select(plan: StudyPlan, keys: Sequence[Key], only: Sequence[str], owner: str) -> list[Key]:
    """The keys that have one of the arms named, if any is, and one of the levels named of each factor.

    Each of `only` is ARM or FACTOR=LEVEL. One that no key has is refused, in the name of `owner`.
    """
    all_arms = dict.fromkeys(key.arm for key in keys)
    pairs = dict.fromkeys(pair for key in keys for pair in key.levels)
    arms: set[str] = set()
    levels: dict[str, set[Level]] = {}
    for word in only:
        factor, _, text = word.partition("=")
        if word in all_arms:
            arms.add(word)
        elif found := {level for name, level in pairs if name == factor and _is_level(level, text)}:
            levels.setdefault(factor, set()).update(found)
        else:
            known = [*all_arms, *(f"{name}={level}" for name, level in pairs)]
            raise PreregError(
                f"{owner} has no {'arm or level' if plan.grid else 'arm'} {word!r}. {suggest(word, known)}"
            )
    return [
        key
        for key in keys
        if (not arms or key.arm in arms)
        and all(level in levels[name] for name, level in key.levels if name in levels)
    ]
