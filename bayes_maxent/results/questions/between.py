"""One fit's answer against another's."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_maxent.arrays import Array
from bayes_maxent.errors import InputError
from bayes_maxent.families.estimates import POINTS
from bayes_maxent.results.questions.base import Answer, may_be_zero


def against(first: Answer, second: Answer, names: tuple[str, str]) -> Answer:
    """Second minus first, or for ratios, second over first; in the rows that both have."""
    labels = [pd.DataFrame(own.labels, range(len(own.values))) for own in (first, second)]
    both = labels[0].reset_index().merge(labels[1].reset_index(), on=list(labels[0]))
    if both.empty:
        raise InputError(f"The answers of {names[0]!r} and {names[1]!r} have no level in common.")
    rows = both.pop("index_x").to_numpy(), both.pop("index_y").to_numpy()
    count = min(own.values.shape[1] for own in (first, second)) - POINTS
    # The fits share a seed, so their draws would move together, and the difference seem sure.
    shuffled = np.append(np.arange(POINTS), POINTS + np.random.default_rng(0).permutation(count))
    before, after = first.values[rows[0], : POINTS + count], second.values[rows[1]][:, shuffled]
    is_ratio = first.null == 1
    has_no_mean = _lacks_mean(first)[rows[0]] | _lacks_mean(second)[rows[1]]
    points = {name: None for name in ("ml", "map") if getattr(second.estimates, name) is None}
    both["of"] += f": {names[1]} {'over' if is_ratio else 'minus'} {names[0]}"
    return Answer(
        replace(first.estimates.thinned(count), **points),  # type: ignore[arg-type]
        after / before if is_ratio else after - before,
        dict(both.items()),
        first.null,
        has_no_mean | (is_ratio & may_be_zero(before)),
        [*first.notes, *second.notes],
    )


def _lacks_mean(answer: Answer) -> Array:
    return np.broadcast_to(answer.has_no_mean, len(answer.values))
