"""A saved fit's estimates and draws, as rows of λ, variance components and group effects."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from bayes_maxent.arrays import Array
from bayes_maxent.families.base import Family
from bayes_maxent.families.estimates import Estimates, interval
from bayes_maxent.inference.draws import COMPONENTS, EFFECTS
from bayes_maxent.results.assembly import ROBUST, UNADJUSTED


@dataclass(frozen=True)
class StoredDraws:
    family: Family
    tree: xr.DataTree

    @property
    def sampled(self) -> str:
        """The group with the sampler's own draws, which importance sampling needs."""
        return UNADJUSTED if UNADJUSTED in self.tree.children else "posterior"

    def listed(self, group: str = "posterior") -> Array:
        """λ, then any variance components, as (chains, draws, parameters)."""
        if group not in self.tree.children:
            return np.empty((0, 0, len(self.family.listed)))
        drawn = self.tree[group].to_dataset()
        if not self.family.groups:
            return drawn["lam"].to_numpy()
        return np.concatenate([drawn["lam"], drawn[COMPONENTS]], axis=-1)

    @property
    def are_whole(self) -> bool:
        """Whether every draw has its group effects."""
        return not self.family.groups or self.tree[EFFECTS].sizes["draw"] == self.listed().shape[1]

    def whole(self, group: str = "posterior") -> Array:
        """With any group effects too, and so only the draws at which those were kept."""
        listed, groups = self.listed(group), self.family.groups
        if not groups or not listed.size:
            return listed if listed.size else np.empty((0, 0, listed.shape[-1] + groups.count))
        if group == "prior":
            return groups.with_new_effects(listed[0], np.random.default_rng(0))[None]
        effects = self.tree[EFFECTS]["draws"]
        return np.concatenate([listed[:, effects["draw"]], effects], axis=-1)

    def flat(self, group: str = "posterior") -> Array:
        return (draws := self.whole(group)).reshape(-1, draws.shape[-1])

    def _point(self, name: str) -> Array | None:
        """A correlation with an effect whose SD is zero is undefined, and does not matter."""
        point = self.tree["estimates"][name].to_numpy()
        if np.isnan(point[: len(self.family.parameters)]).any():
            return None
        return np.append(point, self.tree[EFFECTS][name]) if self.family.groups else point

    def estimates(self, prob: float) -> Estimates:
        return Estimates(self._point("ml"), self._point("map"), self.flat(), prob)

    def summary(self, prob: float) -> pd.DataFrame:
        stored = self.tree["estimates"].to_dataset().to_pandas()
        draws = self.listed().reshape(-1, len(stored))
        estimates = Estimates(stored["ml"].to_numpy(), stored["map"].to_numpy(), draws, prob)
        table = estimates.summarize(estimates.stack.T).set_axis(list(stored.index))
        table.insert(0, "name", [own.name for own in self.family.listed])
        table.insert(1, "class", [own.of_class for own in self.family.listed])
        table.insert(3, "ml_se", stored["ml_se"].to_numpy())
        table.insert(6, "sd", draws.std(axis=0, ddof=1) if len(draws) else np.nan)
        if len(robust := self.flat(ROBUST)):
            table["robust_sd"] = robust.std(axis=0, ddof=1)
            table[["robust_lower", "robust_upper"]] = interval(robust.T, prob)
        checks = {name: stored[name].to_numpy() for name in ("r_hat", "ess_bulk", "ess_tail")}
        return table.assign(**checks)
