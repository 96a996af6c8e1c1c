"""The plan's arms at a size that trains in moments."""

import torch

from experiments.anchoring.planned import arm_settings, study

CPU = torch.device("cpu")
SMALL = {**study()["rehearsal"]["settings"], "corpus_lines": 400, "held_out_per_op": 3, "probe_per_op": 2}


def small(arm="anchor-whole", **changes):
    return arm_settings(arm, **{**SMALL, **changes})


def relative_error(found, wanted):
    return ((found - wanted).norm() / wanted.norm()).item()
