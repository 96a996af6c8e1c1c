"""Everything that defines a run but its seed. The values are in hypotheses.yaml, and only there."""

from typing import Annotated

from pydantic import ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from pydantic.dataclasses import dataclass

from .grammar import LONGEST_LINE

Share = Annotated[float, Field(ge=0, le=1)]
Fraction = Annotated[float, Field(gt=0, lt=1)]
Role = Annotated[int, Field(ge=0, lt=LONGEST_LINE)]


@dataclass(frozen=True, kw_only=True, config=ConfigDict(extra="forbid", allow_inf_nan=False))
class Settings:
    # Data
    data_seed: NonNegativeInt
    corpus_lines: PositiveInt
    train_share: Annotated[float, Field(gt=0, le=1)]
    other_op_rate: Fraction  # an example shows another op's answer
    random_answer_rate: Fraction  # or any colour
    verification_rate: Share  # of the corpus's lines
    held_out_per_op: PositiveInt
    verification_per_op: PositiveInt
    probe_per_op: PositiveInt

    # Model
    width: PositiveInt
    blocks: PositiveInt
    heads: PositiveInt
    mlp_width: PositiveInt

    # Training. Times are shares of `steps`.
    steps: PositiveInt
    windows: PositiveInt
    window_tokens: Annotated[int, Field(gt=0, le=4096)]  # so that a byte can number a window's lines
    peak_lr: PositiveFloat
    lr_floor: Share  # of the peak, at both ends of the schedule
    warmup: Fraction
    adam_betas: tuple[Fraction, Fraction]
    adam_eps: PositiveFloat

    # The anchor and anti terms
    anchor_weight: NonNegativeFloat
    anchor_ramp: Fraction
    anti_weights: tuple[NonNegativeFloat, NonNegativeFloat]  # at the start, and at `fade_start`
    fade_start: Fraction
    fade_floor: Share  # what is left of both weights at the last step
    label_probability: Share
    label_by_posterior: bool
    pool_temperature: PositiveFloat
    slices: Annotated[frozenset[NonNegativeInt], Field(min_length=1)]
    roles: frozenset[Role]
    min_prefix_posterior: Share  # a role is pulled if the examples before it give `difference` this much
    hinge: Share  # the alignment at which the pull lets go, or 0 for a pull that never does
    hinge_softness: PositiveFloat

    # Measurements
    curve_points: PositiveInt
    edits: bool

    def __post_init__(self) -> None:
        if self.width % (2 * self.heads):
            raise ValueError(f"width {self.width} does not make {self.heads} heads of even size")
        if max(self.slices) > self.blocks:
            raise ValueError(f"slices names {max(self.slices)}, but the last slice is {self.blocks}")
        if self.other_op_rate + self.random_answer_rate > 1:
            raise ValueError("other_op_rate and random_answer_rate add up to more than 1")
        if self.curve_points > self.steps:
            raise ValueError(f"curve_points is {self.curve_points}, more than the {self.steps} steps")
