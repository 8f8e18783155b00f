"""Which of a design's features a model keeps."""

from dataclasses import dataclass

import numpy as np

from bayes_maxent.errors import listing
from bayes_maxent.spec import Spec, squeezed
from bayes_maxent.terms.design import Design
from bayes_maxent.terms.spread import Spread, informative


@dataclass(frozen=True)
class Selection:
    design: Design
    columns: list[int]  # of the features that were offered
    notices: list[str]
    is_collinear: bool = False  # some that the others determine have stayed, for their prior's sake


def select(
    design: Design, spread: Spread, spec: Spec | None, room: float = np.inf, where: str = ""
) -> Selection:
    """Leave out what is constant, and what is collinear unless its prior is stated.

    Under a stated prior, leaving one feature out would change the predictions, and the order of
    the terms would decide how. With no `room` for all the features, none can be blamed.
    """
    has_room = len(design.names) < room
    columns = independent = informative(spread, design.blocks, across=has_room)
    if spec and spec.has_stated_prior and len(columns) < len(design.names):
        stays = _has_own_prior(design, spec) & (spread.sd > spread.noise)
        rest = np.flatnonzero(~stays).tolist()
        across = has_room and not spec.prior.is_stated
        kept = informative(spread.select(rest), [design.blocks[j] for j in rest], across)
        columns = sorted([*np.flatnonzero(stays).tolist(), *(rest[j] for j in kept)])
    chosen = design.keeping([design.names[j] for j in columns])
    notices = _notices(design, chosen, spread, where)
    return Selection(chosen, columns, notices, len(columns) > len(independent))


def _has_own_prior(design: Design, spec: Spec) -> np.ndarray:
    if not spec.prior.is_on_mixtures:
        return np.ones(len(design.names), bool)
    keys = set(map(squeezed, spec.priors))
    keys |= {key.partition(":")[2] for key in keys if key not in map(squeezed, design.names)}
    return np.array([bool(keys & set(map(squeezed, own.names()))) for own in design.parameters()])


def _notices(design: Design, kept: Design, spread: Spread, where: str) -> list[str]:
    is_flat = dict(zip(design.names, spread.sd <= spread.noise, strict=True))
    dropped = [name for name in design.names if name not in kept.term_of]
    unread = [name for name in design.kinds if name not in design.inputs]
    groups = {
        "constant": [name for name in dropped if is_flat[name]] + unread,
        "collinear with other features": [name for name in dropped if not is_flat[name]],
    }
    return [
        f"{listing(names)} {'was' if len(names) == 1 else 'were'} left out: {why} {where}".strip()
        for why, names in groups.items()
        if names
    ]
