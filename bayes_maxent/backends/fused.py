"""The PyMC model. Every array is a shared variable, so one compilation serves all data sets."""

from dataclasses import fields
from typing import Any

import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.graph.replace import graph_replace
from scipy import sparse

from bayes_maxent.inference.whitening import Target, Whitening
from bayes_maxent.native.operations import LogLikelihood, Times
from bayes_maxent.priors.prior import learned_scales, student_t_terms


class Whitened(Transform):
    name = "whitened"
    ndim_supp = 1

    def __init__(self, whitening: Whitening, log_determinant: Any) -> None:
        self.whitening, self.log_determinant = whitening, log_determinant

    # The last input of each prior used here is its scale.
    def _placed(self, z: Any, inputs: Any) -> tuple[Any, Any]:
        return self.whitening.place(Times(is_upper=True)(self.whitening.factor, z), inputs[-1], pt)

    def backward(self, value: Any, *inputs: Any) -> Any:
        return self._placed(value, inputs)[0]

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return self._placed(value, inputs)[1].sum(axis=-1) + self.log_determinant

    def forward(self, value: Any, *inputs: Any) -> Any:
        whitening, stretch = self.whitening, self.whitening.stretch(inputs[-1])
        if whitening.signs is not None:  # PyMC starts at 0, which no sign allows
            logs = pt.where(value * whitening.signs > 0, pt.log(abs(value)), whitening.centre)
            value = pt.where(abs(whitening.signs) > 0, logs, value)
        moves = (value / stretch - whitening.centre * stretch) / whitening.sd
        if whitening.factor.get_value(borrow=True).shape[1] == 1:
            return moves / whitening.factor[:, 0]
        return pt.linalg.solve_triangular(whitening.factor.astype("float64"), moves, b_ndim=1)


def _student_t(df: Any, blocks: Any, sizes: Any, mean: Any, scales: Any, size: Any) -> Any:
    """Multivariate within each block."""
    spreads = pt.sqrt(df / pm.ChiSquared.dist(df, shape=scales.shape))
    return pm.Normal.dist(mean, scales * spreads[blocks])


def _log_student_t(u: Any, df: Any, blocks: Any, sizes: Any, mean: Any, scales: Any) -> Any:
    squares = pt.zeros_like(scales)[blocks].inc(((u - mean) / scales) ** 2)[blocks]
    return student_t_terms(squares, sizes, df, pt, pt.gammaln) - pt.log(scales)


def _shared(target: Target) -> dict[str, Any]:
    return {name: pytensor.shared(a, name, borrow=True) for name, a in target.inputs().items()}


def _model(target: Target, data: dict[str, Any]) -> pm.Model:
    whitening = Whitening(**{field.name: data.get(field.name) for field in fields(Whitening)})
    family, scales = target.prior.family, data["scales"]
    # A transform may use only those shared variables that its distribution depends on.
    used = [data["log_determinant"], *(v for v in vars(whitening).values() if v is not None)]
    zero = 0 * pt.add(*(variable.size for variable in used))
    with pm.Model(check_bounds=False) as model:
        if target.prior.is_hierarchical:
            half = pm.HalfCauchy if family == "horseshoe" else pm.HalfNormal
            shared = half("tau", data["hyper_scales"])
            local = pm.HalfCauchy("local", pt.ones_like(scales)) if family == "horseshoe" else None
            scales = learned_scales(shared, local, scales, data["groups"], data["shape"], pt)
        options = {"default_transform": Whitened(whitening, data["log_determinant"])}
        if family == "laplace":
            u = pm.Laplace("u", zero, scales, **options)
        elif family == "student-t":
            parameters = data["shape"], data["blocks"], data["block_sizes"], zero, scales
            u = pm.CustomDist("u", *parameters, dist=_student_t, logp=_log_student_t, **options)
        else:
            u = pm.Normal("u", zero, scales, **options)
        theta: Any = Times(is_upper=False)(data["basis"], u) if "basis" in data else u
        for i, term in enumerate(target.likelihood.terms()):
            own = theta[data[f"span_{i}"][0] : data[f"span_{i}"][1]]
            observed = [data[f"data_{i}_{j}"] for j in range(len(term.arrays))]
            value = LogLikelihood(term.kernel).make_node(own, *observed).outputs[0]
            pm.Potential(f"likelihood_{i}", data[f"power_{i}"] * value)
    return model


def labelled_model(target: Target, names: list[str]) -> pm.Model:
    """The sampled model, with `lam` in the user's units, starting from the mode."""
    to_user = target.prior.to_user
    with _model(target, _shared(target)) as model:
        model.add_coord("parameter", names)
        dense = to_user.toarray() if sparse.issparse(to_user) else to_user
        pm.Deterministic("lam", pytensor.shared(dense, "to_user") @ model["u"], dims="parameter")
    return model


def compiled_log_density(target: Target) -> Any:
    """A Numba function from a position and `target.inputs()` to the log density and gradient."""
    data = _shared(target)
    model = _model(target, data)
    *hyper, z = model.value_vars
    logp = model.logp()
    gradient = pt.concatenate(pt.grad(logp, [z, *hyper]))
    given = {variable: variable.type(name) for name, variable in data.items()}
    position = pt.dvector("position")
    ends = [0, *(given[data["ends"]][i] for i in range(1 + len(hyper)))]
    parts = {variable: position[ends[i] : ends[i + 1]] for i, variable in enumerate([z, *hyper])}
    outputs = graph_replace([logp, gradient], given | parts, strict=False)
    with model:
        function = pm.compile(
            [position, *given.values()], outputs, mode="NUMBA", on_unused_input="ignore"
        )
    return function.vm.jit_fn
