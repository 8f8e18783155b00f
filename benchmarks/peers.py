"""One peer, from a data file to a saved fit: python -m benchmarks.peers PEER FOLDER."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import xarray as xr
import yaml

from benchmarks.peer_models import PeerModel, build

CHAINS, DRAWS, WARMUP = 4, 1000, 500
_STAN = """
data { int n; int d; matrix[n, d] x; array[n] int y; vector[d] scales; }
parameters { vector[d] theta; }
model { theta ~ normal(0, scales); y ~ bernoulli_logit_glm(x, 0, theta); }
"""


def numpyro_draws(
    program: Callable[[], None], folder: Path, dense: object
) -> dict[str, np.ndarray]:
    """Unconstrained: NumPyro's own post-processing would evaluate the likelihood at all at once."""
    import numpyro

    numpyro.set_host_device_count(CHAINS)
    import jax

    jax.config.update("jax_compilation_cache_dir", str(folder.parent / "jax"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    kernel = numpyro.infer.NUTS(
        program, dense_mass=dense, init_strategy=numpyro.infer.init_to_uniform(radius=0.1)
    )
    mcmc = numpyro.infer.MCMC(
        kernel,
        num_warmup=WARMUP,
        num_samples=DRAWS,
        num_chains=CHAINS,
        progress_bar=False,
        postprocess_fn=lambda unconstrained: unconstrained,
    )
    mcmc.run(jax.random.key(1))
    return {name: np.asarray(x) for name, x in mcmc.get_samples(group_by_chain=True).items()}


def by_numpyro(model: PeerModel, folder: Path, dense: bool) -> tuple[np.ndarray, float]:
    def program() -> None:
        import jax
        import numpyro
        from numpyro.distributions import HalfNormal, Normal

        ops = SimpleNamespace(
            dot=jax.numpy.dot, softplus=jax.nn.softplus, logsumexp=jax.nn.logsumexp
        )
        theta = numpyro.sample("raw", Normal(0, model.scales).to_event(1))
        if model.groups is not None:
            tau = numpyro.sample("tau", HalfNormal(np.ones(model.groups.max() + 1)).to_event(1))
            theta = model.means + theta * jax.numpy.append(tau, 1)[model.groups]
        numpyro.factor("data", model.log_likelihood(ops, theta))

    draws = numpyro_draws(program, folder, dense)
    if model.groups is not None:
        scales = np.concatenate([np.exp(draws["tau"]), np.ones((CHAINS, DRAWS, 1))], axis=-1)
        return model.means + draws["raw"] * scales[..., model.groups], np.nan
    return draws["raw"], np.nan


def by_pymc(model: PeerModel, low_rank: bool) -> tuple[np.ndarray, float]:
    import pymc as pm
    import pytensor.tensor as pt

    ops = SimpleNamespace(dot=pt.dot, softplus=pt.softplus, logsumexp=pt.logsumexp)
    with pm.Model():
        theta = pm.Normal("raw", 0, model.scales)
        if model.groups is not None:
            tau = pm.HalfNormal("tau", np.ones(model.groups.max() + 1))
            theta = model.means + theta * pt.concatenate([tau, pt.ones(1)])[model.groups]
        pm.Potential("data", model.log_likelihood(ops, pm.Deterministic("theta", theta)))
        options = {"nuts": {"adaptation": "low_rank"}} if low_rank else {}
        posterior = pm.sample(
            DRAWS, chains=CHAINS, cores=os.cpu_count(), random_seed=1, progressbar=False, **options
        )["posterior"]
    return posterior["theta"].to_numpy(), posterior.attrs.get("sampling_time", np.nan)


def by_bambi(model: PeerModel) -> tuple[np.ndarray, float]:
    import bambi
    import pandas as pd

    design, y = model.data
    frame = pd.DataFrame(design[:, 1:]).add_prefix("x")
    priors = {
        "common": bambi.Prior("Normal", mu=0, sigma=2.5),
        "Intercept": bambi.Prior("Normal", mu=0, sigma=10),
    }
    fitted = bambi.Model(
        f"y ~ {' + '.join(frame)}", frame.assign(y=y), family="bernoulli", priors=priors
    )
    posterior = fitted.fit(
        DRAWS, chains=CHAINS, cores=os.cpu_count(), random_seed=1, progressbar=False
    )["posterior"]
    return np.stack([posterior[name] for name in ["Intercept", *frame]], axis=-1), np.nan


def by_stan(model: PeerModel, folder: Path) -> tuple[np.ndarray, float]:
    from cmdstanpy import CmdStanModel

    if not (source := folder.parent / "logistic.stan").exists():
        source.write_text(_STAN)
    design, y = model.data
    data = {"n": len(y), "d": design.shape[1], "x": design, "y": y, "scales": model.scales}
    options = {"metric": "dense_e", "iter_warmup": WARMUP, "show_progress": False, "seed": 1}
    fit = CmdStanModel(stan_file=source).sample(data, chains=CHAINS, iter_sampling=DRAWS, **options)
    return fit.stan_variable("theta").reshape(CHAINS, DRAWS, -1), np.nan


def main(peer: str, folder: Path) -> None:
    model = build(folder, yaml.safe_load((folder / "model.yaml").read_text()))
    theta, seconds = {
        "numpyro": lambda: by_numpyro(model, folder, dense=True),
        "numpyro-diagonal": lambda: by_numpyro(model, folder, dense=False),
        "pymc": lambda: by_pymc(model, low_rank=False),
        "pymc-low-rank": lambda: by_pymc(model, low_rank=True),
        "bambi": lambda: by_bambi(model),
        "stan": lambda: by_stan(model, folder),
    }[peer]()
    save(theta @ model.to_user.T, seconds, folder / f"{peer}.nc")


def save(lam: np.ndarray, seconds: float, path: Path) -> None:
    draws = xr.Dataset(
        {"lam": (("chain", "draw", "parameter"), lam)}, attrs={"sampling_time": seconds}
    )
    xr.DataTree.from_dict({"posterior": draws}).to_netcdf(path, engine="h5netcdf")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
