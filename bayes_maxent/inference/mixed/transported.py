"""A posterior with group effects, ready to sample."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from bayes_maxent.arrays import Array, slices, threaded
from bayes_maxent.inference.draws import Draws, GroupDraws, checked_effects, kept_draws
from bayes_maxent.inference.mixed.transport import Transport
from bayes_maxent.inference.mixed.transport_kernels import place_each
from bayes_maxent.inference.whitening import Reparameterized
from bayes_maxent.likelihoods.grouped import Grouped
from bayes_maxent.native.nuts import Settings
from bayes_maxent.priors.covariances import Covariances
from bayes_maxent.spec import SamplerSpec


@dataclass(frozen=True)
class Transported(Reparameterized):
    """z covers u and the effects, and is followed by a move for each entry of the factor."""

    likelihood: Grouped
    covariances: Covariances
    transport: Transport

    @property
    def size(self) -> int:
        return len(self.transport.linear) + len(self.transport.origin)

    @property
    def arrays(self) -> tuple[Any, ...]:
        return (self.transport,)

    @property
    def is_regular(self) -> bool:
        """Whether every SD is known well, and is clearly not zero."""
        own = self.transport
        return bool(((own.step < 0.3) & (own.origin > 4 * own.step))[own.is_sd].all())

    def settings(self, spec: SamplerSpec) -> Settings:
        # Long steps overshoot where the posterior of an SD ends steeply.
        usual, hierarchical = super().settings(spec), self.prior.hierarchical
        return replace(
            usual,
            tune=usual.tune if hierarchical else 150,
            target_accept=max(usual.target_accept, 0.8),
            exact_normal_trajectory=all(part.is_isotropic for part in hierarchical),
            longest_step=None if self.is_regular else 0.45,
        )

    def _placed(self, positions: Array) -> tuple[Array, Array, Array, Array]:
        """u; θ followed by the scaled effects; the entries; and τ."""
        own, count = self.transport, len(positions)
        sds, tau = self.scales(positions, own.sds)
        placed = np.empty((count, self.prior.size + len(own.offset)))
        entries = np.empty((count, len(own.origin)))
        place_each(np.array(positions, order="C"), sds, own, placed, entries)
        u, point = np.split(placed, [self.prior.size], axis=1)
        return u, point, entries, tau

    def thetas(self, positions: Array) -> Array:
        return self._placed(positions)[1]

    def _in_user_units(self, points: Array) -> Array:
        return self.covariances.effects(self.covariances.to_user, points[:, self.prior.size :])

    def lams(self, positions: Array) -> Array:
        u, points, entries, _ = self._placed(positions)
        components = self.covariances.components(entries)
        return np.hstack([self.prior.lam(u), components, self._in_user_units(points)])

    def draws(self, chains: list[Array], **more: Any) -> Draws:
        count, length = self.covariances.count, len(chains[0])
        is_kept = np.isin(np.arange(length), kept_draws((len(chains), length), count))

        def of(job: tuple[Array, slice]) -> list[Array]:
            u, points, entries, tau = self._placed(job[0][job[1]])
            effects = self._in_user_units(points)
            kept = effects[is_kept[job[1]]].astype(np.float32)
            return [u, entries, tau, kept, effects[:, checked_effects(count)]]

        pieces = zip(*threaded(of, product(chains, slices(length, count, 500_000))), strict=True)
        u, entries, tau, kept, checked = (
            np.array(np.split(np.vstack(own), len(chains))) for own in pieces
        )
        draws = Draws.of(self.prior, u, tau, probes=self.probes(chains), **more)
        log_prior = np.asarray(draws.log_prior) + self.covariances.log_prior(entries)
        groups = GroupDraws(self.covariances.components(entries), kept, checked)
        return replace(draws, log_prior=log_prior, groups=groups)
