"""A posterior with group effects, ready to sample."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_maxent.arrays import Array, threaded
from bayes_maxent.inference.draws import Draws, GroupDraws, checked_effects, kept_draws
from bayes_maxent.inference.mixed.transport import Transport
from bayes_maxent.inference.mixed.transport_kernels import sparse_product, transport
from bayes_maxent.inference.whitening import Reparameterized
from bayes_maxent.likelihoods.grouped import Grouped
from bayes_maxent.priors.covariances import Covariances, entries_of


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
    def arrays(self) -> dict[str, Any]:
        rows, covariances = self.covariances.places[0], self.covariances
        of_rows = {
            "sd_scales": covariances.scales,
            "sd_dfs": covariances.dfs,
            "powers": covariances.powers,
        }
        learned = [place for part in self.prior.hierarchical for place in part.places]
        is_learned = {"is_learned": np.isin(np.arange(self.prior.size), learned)}
        return vars(self.transport) | is_learned | {n: own[rows] for n, own in of_rows.items()}

    def _placed(self, position: Array) -> tuple[Array, Array, Array, Array]:
        """u; θ followed by the scaled effects; the entries; and τ."""
        own, count = self.transport, len(self.transport.linear)
        sds, tau = self.scales(position[None], own.sds)
        values = own.free_values(position[count : self.size], np)[0]
        entries = entries_of(values, own.is_sd, own.same_row, np)[0]
        x = transport(own.inputs(position[:count], sds[0], entries, np), *own.arrays)
        u, point = np.split(sparse_product(x, *own.out), [self.prior.size])
        return u + own.mean, point + own.offset, entries, tau[0]

    def thetas(self, positions: Array) -> Array:
        return np.array([self._placed(position)[1] for position in positions])

    def _in_user_units(self, point: Array) -> Array:
        return self.covariances.effects(self.covariances.to_user, point[self.prior.size :])

    def lams(self, positions: Array) -> Array:
        return np.array(
            [
                np.hstack(
                    [
                        self.prior.lam(u),
                        self.covariances.components(entries),
                        self._in_user_units(point),
                    ]
                )
                for u, point, entries, _ in map(self._placed, positions)
            ]
        )

    def draws(self, chains: list[Array], **more: Any) -> Draws:
        count = self.covariances.count
        kept, checked = kept_draws((len(chains), len(chains[0])), count), checked_effects(count)
        effects = np.empty((len(chains), len(kept), count), np.float32)
        slots = dict(zip(kept, range(len(kept)), strict=True))

        def of_chain(chain: int) -> list[Array]:
            rows = []
            for draw, position in enumerate(chains[chain]):
                u, point, entries, tau = self._placed(position)
                own = self._in_user_units(point)
                rows.append((u, entries, tau, own[checked]))
                if draw in slots:
                    effects[chain, slots[draw]] = own
            return list(map(np.array, zip(*rows, strict=True)))

        u, entries, tau, watched = map(
            np.array, zip(*threaded(of_chain, range(len(chains))), strict=True)
        )
        components = self.covariances.components(entries)
        draws = Draws.of(self.prior, u, tau, probes=self.probes(chains), **more)
        log_prior = np.asarray(draws.log_prior) + self.covariances.log_prior(entries)
        return replace(draws, log_prior=log_prior, groups=GroupDraws(components, effects, watched))
