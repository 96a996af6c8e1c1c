"""Is the idioms' higher H_u / H only their lower H? An ANCOVA over phrases, and a split of the ratio gap."""

from typing import Any

import numpy as np
import pandas as pd

from .inference import ratio_gap, regress, welch

KINDS = ("idiom", "literal")
CONFIGURATION = ("model", "extent", "length")
POOLED = "pooled"


def confound_check(metrics: pd.DataFrame) -> pd.DataFrame:
    """One row per configuration of a `metrics_table`, and a pooled row if there are several.

    The pooled ANCOVA has a fixed effect per configuration and errors clustered by phrase. That row has no
    other figures, since means over configurations of different scales say little.
    """
    if missing := [name for name in ("phrase", "kind", "H", "H_s", "H_s_log") if name not in metrics]:
        raise ValueError(f"the confound check needs the column {', '.join(missing)}")
    if unknown := [kind for kind in metrics["kind"].unique() if kind not in KINDS]:
        raise ValueError(f"kind must be idiom or literal, not {unknown[0]!r}")
    keys = [key for key in CONFIGURATION if key in metrics]
    for faulty, fault in [
        (metrics.duplicated([*keys, "phrase"]), "has two rows in one configuration"),
        (~np.isfinite(metrics["H"] + metrics["H_s_log"]), "has no finite H and H_s_log"),
    ]:
        if faulty.any():
            raise ValueError(f"the phrase {metrics['phrase'][faulty].iloc[0]!r} {fault}")

    parts = [part for _, part in metrics.groupby(keys, sort=False, dropna=False)] if keys else [metrics]
    rows = [{key: part[key].iloc[0] for key in keys} | _one_configuration(part) for part in parts]
    if len(parts) > 1:
        number = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        fixed = [(number == other).astype(float) for other in range(1, len(parts))]
        rows.append(dict.fromkeys(keys, POOLED) | _ancova(pd.concat(parts), fixed))
    return pd.DataFrame(rows).astype({"finite_idioms": "Int64", "finite_literals": "Int64"})


def _ancova(metrics: pd.DataFrame, fixed: list[Any]) -> dict[str, Any]:
    is_idiom = metrics["kind"] == "idiom"
    synergy, idiom = metrics["H_s_log"].to_numpy(float), np.asarray(is_idiom, dtype=np.float64)
    clusters = pd.factorize(metrics["phrase"])[0] if fixed else None
    alone = regress(synergy, idiom, *fixed, clusters=clusters)
    given = regress(synergy, idiom, metrics["H"].to_numpy(float), *fixed, clusters=clusters)
    return {
        "idioms": metrics["phrase"][is_idiom].nunique(),
        "literals": metrics["phrase"][~is_idiom].nunique(),
        "effect": alone.estimate,
        "effect_se": alone.error,
        "effect_p": alone.p,
        "effect_given_H": given.estimate,
        "effect_given_H_se": given.error,
        "effect_given_H_p": given.p,
        "attenuation": 1 - _share(given.estimate, alone.estimate),
    }


def _one_configuration(metrics: pd.DataFrame) -> dict[str, Any]:
    idioms, literals = (metrics[metrics["kind"] == kind] for kind in KINDS)
    if min(len(idioms), len(literals)) < 2:
        raise ValueError(
            "the confound check needs at least 2 idioms and 2 literal phrases, "
            f"not {len(idioms)} and {len(literals)}"
        )
    entropy = welch(idioms["H"].to_numpy(float), literals["H"].to_numpy(float))
    gap = ratio_gap(*(kind[name].to_numpy(float) for kind in (idioms, literals) for name in ("H_s_log", "H")))
    return _ancova(metrics, []) | {
        "H_difference": entropy.estimate,
        "H_difference_p": entropy.p,
        "gap": gap.total,
        "gap_numerator": gap.numerator,
        "gap_denominator": gap.denominator,
        "numerator_share": _share(gap.numerator, gap.total),
        "finite_idioms": np.isfinite(idioms["H_s"]).sum(),
        "finite_literals": np.isfinite(literals["H_s"]).sum(),
    }


def _share(part: float, whole: float) -> float:
    return part / whole if whole else np.nan
