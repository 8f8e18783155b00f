"""One peer on a model with group effects: python -m benchmarks.mixed_peers PEER FOLDER.

Each is written as a careful user would: with standardized predictors and bayes-maxent's prior on
the SDs. A peer's name ends in its parameterization.
"""

import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from formulaic import model_matrix

from benchmarks.peers import CHAINS, DRAWS, WARMUP, numpyro_draws, save

_GROUP_TERM = r" \+ \((.*?) \| (\w+)\)"
_STAN_DATA = """
data {
  int n; int d; int groupings; int levels; int centred;
  matrix[n, d] x; array[n] int y; vector[d] scales;
  array[groupings, n] int index; array[levels] int owner; vector[n] varying;
}
"""
_STAN_INTERCEPTS = """
parameters { vector[d] theta; vector<lower=0>[groupings] sds; vector[levels] raw; }
model {
  vector[levels] b = centred ? raw : raw .* sds[owner];
  vector[n] shifts = b[index[1]];
  for (k in 2:groupings) shifts += b[index[k]];
  if (centred) raw ~ normal(0, sds[owner]); else raw ~ std_normal();
  sds ~ student_t(3, 0, 2.5); theta ~ normal(0, scales);
  y ~ bernoulli_logit_glm(x, shifts, theta);
}
generated quantities { vector[groupings] components = sds; }
"""
_STAN_SLOPES = """
parameters {
  vector[d] theta; vector<lower=0>[2] sds; cholesky_factor_corr[2] root; matrix[levels, 2] raw;
}
model {
  matrix[2, 2] factor = diag_pre_multiply(sds, root);
  matrix[levels, 2] b = centred ? raw : raw * factor';
  if (centred) {
    target += std_normal_lupdf(to_vector(mdivide_left_tri_low(factor, raw')));
    target += -levels * sum(log(diagonal(factor)));
  } else to_vector(raw) ~ std_normal();
  sds ~ student_t(3, 0, 2.5); root ~ lkj_corr_cholesky(2); theta ~ normal(0, scales);
  y ~ bernoulli_logit_glm(x, b[index[1], 1] + b[index[1], 2] .* varying, theta);
}
generated quantities { vector[3] components = append_row(sds, root[2, 1]); }
"""


@dataclass(frozen=True)
class Mixed:
    """Random intercepts in any groupings; or one grouping, with a correlated slope too."""

    x: np.ndarray
    y: np.ndarray
    to_user: np.ndarray
    levels: list[np.ndarray]  # of each row, in the grouping with most of them first
    varying: np.ndarray | None

    @classmethod
    def read(cls, folder: Path) -> Mixed:
        formula = yaml.safe_load((folder / "model.yaml").read_text())["formula"]
        frame, terms = (
            pd.read_csv(folder / "data.csv", engine="pyarrow"),
            re.findall(_GROUP_TERM, formula),
        )
        outcome, fixed = re.sub(_GROUP_TERM, "", formula).split(" ~ ")
        x = model_matrix(fixed, frame).to_numpy(float)
        means, sds = np.append(0, x.mean(axis=0)[1:]), np.append(1, x.std(axis=0)[1:])
        to_user = np.diag(1 / sds)
        to_user[0] -= means / sds
        levels = sorted(
            (pd.factorize(frame[name])[0] for _, name in terms), key=np.max, reverse=True
        )
        slope = terms[0][0].removeprefix("1").removeprefix(" + ")
        y = pd.factorize(frame[outcome], sort=True)[0]
        return cls(
            (x - means) / sds, y, to_user, levels, frame[slope].to_numpy() if slope else None
        )

    @property
    def scales(self) -> np.ndarray:
        return np.append(10, np.full(self.x.shape[1] - 1, 2.5))


def by_numpyro(model: Mixed, centred: bool, folder: Path) -> tuple[np.ndarray, np.ndarray]:
    def program() -> None:
        import jax
        import numpyro
        from numpyro import distributions as dist

        eta = model.x @ numpyro.sample("theta", dist.Normal(0, model.scales).to_event(1))
        size = len(model.levels) if model.varying is None else 2
        half_t = dist.FoldedDistribution(dist.StudentT(3, 0, 2.5))
        sds = numpyro.sample("sds", half_t.expand([size]).to_event(1))
        if model.varying is None:
            for k, own in enumerate(model.levels):
                prior = dist.Normal(0, sds[k] if centred else 1).expand([own.max() + 1])
                eta += (numpyro.sample(f"raw{k}", prior.to_event(1)) * (1 if centred else sds[k]))[
                    own
                ]
        else:
            factor = sds[:, None] * numpyro.sample("root", dist.LKJCholesky(2, 2))
            prior = dist.MultivariateNormal(0, scale_tril=factor if centred else np.eye(2))
            raw = numpyro.sample("raw", prior.expand([model.levels[0].max() + 1]).to_event(1))
            b = (raw if centred else raw @ factor.T)[model.levels[0]]
            eta += b[:, 0] + b[:, 1] * model.varying
        numpyro.factor("data", (model.y * eta - jax.nn.softplus(eta)).sum())

    dense = [("theta", "sds")]
    draws = numpyro_draws(program, folder, dense)
    correlations = [np.tanh(draws["root"])] if "root" in draws else []
    return draws["theta"], np.concatenate([np.exp(draws["sds"]), *correlations], axis=-1)


def by_stan(model: Mixed, centred: bool, folder: Path) -> tuple[np.ndarray, np.ndarray]:
    from cmdstanpy import CmdStanModel

    has_slope = model.varying is not None
    if not (source := folder.parent / f"{'slopes' if has_slope else 'intercepts'}.stan").exists():
        source.write_text(_STAN_DATA + (_STAN_SLOPES if has_slope else _STAN_INTERCEPTS))
    sizes = [own.max() + 1 for own in model.levels]
    data = {
        **dict(zip("nd", model.x.shape, strict=True)),
        **{"groupings": len(sizes), "levels": sum(sizes), "centred": int(centred)},
        **{"x": model.x, "y": model.y, "scales": model.scales},
        "index": 1 + np.array(model.levels) + np.cumsum([0, *sizes[:-1]])[:, None],
        "owner": 1 + np.arange(len(sizes)).repeat(sizes),
        "varying": model.varying if has_slope else np.zeros(len(model.y)),
    }
    compiled = CmdStanModel(stan_file=source, cpp_options={"STAN_NO_RANGE_CHECKS": True})
    options = {"iter_warmup": WARMUP, "show_progress": False, "seed": 1, "inits": 0.5}
    fit = compiled.sample(data, chains=CHAINS, iter_sampling=DRAWS, **options)
    theta, components = (fit.stan_variable(name) for name in ("theta", "components"))
    return theta.reshape(CHAINS, DRAWS, -1), components.reshape(CHAINS, DRAWS, -1)


def by_bambi(model: Mixed, centred: bool, folder: Path) -> tuple[np.ndarray, np.ndarray]:
    import bambi

    frame = pd.DataFrame(model.x[:, 1:]).add_prefix("x")
    groups = {f"g{k}": own for k, own in enumerate(model.levels)}
    sd = bambi.Prior("HalfStudentT", nu=3, sigma=2.5)
    priors = {
        "common": bambi.Prior("Normal", mu=0, sigma=2.5),
        "Intercept": bambi.Prior("Normal", mu=0, sigma=10),
        "group_specific": bambi.Prior("Normal", mu=0, sigma=sd),
    }
    formula = f"y ~ {' + '.join([*frame, *(f'(1 | {name})' for name in groups)])}"
    rows = frame.assign(y=model.y, **groups)
    fitted = bambi.Model(formula, rows, family="bernoulli", priors=priors, noncentered=not centred)
    options = {"cores": os.cpu_count(), "random_seed": 1, "progressbar": False}
    posterior = fitted.fit(DRAWS, chains=CHAINS, **options)["posterior"]
    return (
        np.stack([posterior[name] for name in ["Intercept", *frame]], axis=-1),
        np.stack([posterior[f"1|{name}_sigma"] for name in groups], axis=-1),
    )


def main(peer: str, folder: Path) -> None:
    model, (tool, _, form) = Mixed.read(folder), peer.partition("-")
    run = {"numpyro": by_numpyro, "stan": by_stan, "bambi": by_bambi}[tool]
    theta, components = run(model, form == "centred", folder)
    save(
        np.concatenate([theta @ model.to_user.T, components], axis=-1),
        np.nan,
        folder / f"{peer}.nc",
    )


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
