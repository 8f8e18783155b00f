"""A prior written in PyMC: more arsenic can only make people likelier to switch."""

import pymc as pm

import bayes_maxent as bm


def prior():
    intercept = pm.Normal("intercept", 0, 2.5)
    arsenic = pm.LogNormal("arsenic", -1, 1)
    per_100_metres = pm.Normal("per_100_metres", 0, 2)
    return pm.math.stack([intercept, arsenic, per_100_metres / 100])


model = bm.Logistic(
    "switch ~ arsenic + distance",
    data="../data/wells.csv",
    prior=prior,
    title="Who switches wells, under a prior of one's own",
    credit="Gelman and Hill (2007), from R's carData package.",
)
