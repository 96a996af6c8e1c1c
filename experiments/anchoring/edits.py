"""Ways to take the axis out of a state, and where in a context to do it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .grammar import CLAUSE, EXAMPLES, QUERY_ASK, QUERY_EQUALS
from .model import unit

REPEL_FROM = 0.5


def project(h: Tensor, dose: float) -> Tensor:
    return unit(torch.cat([h[..., :1] * (1 - dose), h[..., 1:]], dim=-1))


def repel(h: Tensor, dose: float) -> Tensor:
    alignment, rest = h[..., :1], h[..., 1:]
    length = rest.norm(dim=-1, keepdim=True)
    moved = torch.cat([torch.full_like(alignment, dose), rest * (1 - dose**2) ** 0.5 / length], dim=-1)
    return moved.where((alignment >= REPEL_FROM) & (length > 0), h)


SITES = {
    "query-ask": slice(QUERY_ASK, QUERY_ASK + 1),
    "query-eq": slice(QUERY_EQUALS, QUERY_EQUALS + 1),
    "example-answers": slice(4, EXAMPLES * CLAUSE, CLAUSE),
    "every-position": slice(None),
}
OPERATORS = {"projection": project, "repulsion": repel, "reflection": project}
DOSES = {
    "projection": (0.25, 0.5, 0.75, 1.0),
    "repulsion": (0.25, 0.0),
    "reflection": (2.0,),
}  # weakest first


@dataclass(frozen=True)
class Edit:
    site: str
    operator: str
    dose: float

    def __call__(self, h: Tensor) -> Tensor:
        """`h` is [..., role, width]."""
        roles = SITES[self.site]
        edited = h.clone()
        edited[..., roles, :] = OPERATORS[self.operator](h[..., roles, :], self.dose)
        return edited


EDITS = [Edit(site, operator, dose) for site in SITES for operator in DOSES for dose in DOSES[operator]]
FULL_PROJECTION = Edit("every-position", "projection", 1.0)
