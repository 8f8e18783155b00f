"""Whether draws can be trusted, and what to do if not."""

from typing import Any

from bayes_maxent.errors import counted
from bayes_maxent.frozen import Frozen

MAX_R_HAT = 1.01
MIN_ESS = 400
MAX_SATURATED_SHARE = 0.01


class Diagnostics(Frozen):
    method: str
    chains: int
    draws: int
    max_r_hat: float | None  # None where the draws are not chains
    min_ess_bulk: float
    min_ess_tail: float
    divergences: int = 0
    max_depth_reached: int = 0
    pareto_k: float | None = None
    target_accept: float | None = None
    attempts: int = 1
    precision: str = "double"

    @property
    def min_ess(self) -> float:
        return min(self.min_ess_bulk, self.min_ess_tail)

    @property
    def is_mixed(self) -> bool:
        return (self.max_r_hat or 1) <= MAX_R_HAT and self.min_ess >= MIN_ESS

    @property
    def is_saturated(self) -> bool:
        return self.max_depth_reached > MAX_SATURATED_SHARE * self.chains * self.draws

    @property
    def has_hit_a_wall(self) -> bool:
        return self.divergences > 0 or self.is_saturated

    @property
    def ok(self) -> bool:
        return not self.problems()

    def verdict(self) -> str:
        if not self.ok:
            warning = "DO NOT TRUST THE POSTERIOR: sampling failed its checks."
            return " ".join([warning, *self.problems()])
        ess = f"ESS at least {self.min_ess:,.0f}"
        if self.method == "importance":
            return f"Importance sampling passed its checks: Pareto k {self.pareto_k:.2f}, {ess}."
        if self.method == "bootstrap":
            return (
                f"The weights meet every target. Intervals are from {self.chains * self.draws:,} "
                "draws of the Bayesian bootstrap."
            )
        divergences = ", no divergences" * (self.method == "nuts")
        return (
            f"{'Slice sampling' if self.method == 'slice' else 'Sampling'} passed its checks: "
            f"R-hat at most {self.max_r_hat:.3f}, {ess}{divergences}."
        )

    def to_dict(self) -> dict[str, Any]:
        return {"ok": self.ok, "problems": self.problems(), **self.model_dump()}

    def problems(self) -> list[str]:
        """Each failed check in plain words, with its mend."""
        ess, r_hat = self.min_ess, self.max_r_hat or 1
        checks = {
            f"{counted(self.divergences, 'step')} of the sampler diverged, so it may have missed "
            "part of the posterior. Use fewer or lower-degree features, a support closer to the "
            "data, or a tighter prior.": self.divergences > 0,
            f"The chains disagree (R-hat {r_hat:.3f}, above {MAX_R_HAT}). "
            "Raise `sampler.draws`, or simplify the model.": not r_hat <= MAX_R_HAT,
            f"The draws are worth only {ess:.0f} independent ones, and intervals need {MIN_ESS}. "
            "Raise `sampler.draws`.": not ess >= MIN_ESS,
            f"{counted(self.max_depth_reached, 'draw')} hit the limit on tree depth. Remove nearly "
            "redundant features, or tighten the prior.": self.is_saturated,
        }
        return [problem for problem, failed in checks.items() if failed]
