import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

import bayes_maxent as bm

ROOT = Path(__file__).parents[1]
MODELS = ROOT / "models"
POINT = {"method": "none"}
DIE = {"face": {"values": [1, 2, 3, 4, 5, 6]}}

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=8)
settings.load_profile("seeded")


def data(name):
    return pd.read_csv(MODELS / "data" / f"{name}.csv")


@cache
def example(name):
    return bm.Model.from_file(next(MODELS.rglob(f"{name}.yaml"))).fit()


def interval(name, low, high):
    return {name: {"interval": [low, high]}}


def cli(*arguments, **options):
    command = [sys.executable, "-m", "bayes_maxent", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def grid_moments(log_density, *axes):
    """The mean and SD of each coordinate, by brute force on a grid."""
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
    weights = np.exp((values := log_density(points)) - values.max())
    mean = np.average(points, axis=0, weights=weights)
    return mean, np.sqrt(np.average((points - mean) ** 2, axis=0, weights=weights))


def assert_posterior(fit, mean, sd):
    """Within four Monte Carlo errors."""
    summary = fit.summary()
    error = 4 / np.sqrt(summary[["ess_bulk", "ess_tail"]].min(axis=1).to_numpy())
    assert fit.ok
    assert (np.abs(summary["mean"] - mean) < error * sd).all()
    assert (np.abs(summary["sd"] / sd - 1) < 1.5 * error).all()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def wells():
    return data("wells")
