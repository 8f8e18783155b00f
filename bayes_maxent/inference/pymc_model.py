"""The PyMC model. Every array is a shared variable, so one compilation serves all data sets."""

import hashlib
import itertools
from collections.abc import Callable
from dataclasses import fields
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.gradient import DisconnectedType, grad_undefined
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from scipy import sparse

from bayes_maxent import likelihoods
from bayes_maxent.arrays import Array
from bayes_maxent.inference.whitening import Target, Whitening
from bayes_maxent.likelihoods.base import Kernel
from bayes_maxent.priors.prior import learned_scales


class LogLikelihood(Op):
    """A likelihood's own kernel as a PyTensor operation: θ and data to value and gradient."""

    __props__ = ("module", "kernel_name")

    def __init__(self, kernel: Kernel) -> None:
        self.module, self.kernel_name = kernel.__module__, kernel.__name__

    @property
    def kernel(self) -> Kernel:
        return getattr(import_module(self.module), self.kernel_name)

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, list(inputs), [pt.dscalar(), pt.dvector()])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        value, gradient = self.kernel(*map(np.ascontiguousarray, inputs))
        outputs[0][0], outputs[1][0] = np.asarray(value), gradient

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        if not isinstance(cotangents[1].type, DisconnectedType):
            raise NotImplementedError("The log-likelihood has no second derivative in PyTensor.")
        data = [grad_undefined(self, i, array) for i, array in enumerate(inputs[1:], 1)]
        return [cotangents[0] * outputs[1], *data]


@register_funcify_default_op_cache_key(LogLikelihood)
def _to_numba(op: LogLikelihood, **_: Any) -> tuple[Any, int]:
    kernel = op.kernel

    @numba_njit
    def evaluate(theta: Array, *arrays: Array) -> tuple[Array, Array]:
        value, gradient = kernel(theta.copy(), *arrays)
        return np.asarray(value), gradient

    return evaluate, _kernel_version()


@cache
def _kernel_version() -> int:
    """PyTensor's disk cache must not outlive the kernels that it has linked in."""
    sources = [Path(__file__), *sorted(Path(likelihoods.__file__).parent.glob("*.py"))]
    return int(hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest(), 16)


class Whitened(Transform):
    name = "whitened"
    ndim_supp = 1

    def __init__(self, whitening: Whitening, log_determinant: Any) -> None:
        self.whitening, self.log_determinant = whitening, log_determinant

    # The last input of each prior used here is its scale.
    def backward(self, value: Any, *inputs: Any) -> Any:
        return self.whitening.unwhiten(value, inputs[-1], pt)[0]

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return self.whitening.unwhiten(value, inputs[-1], pt)[1].sum(axis=-1) + self.log_determinant

    def forward(self, value: Any, *inputs: Any) -> Any:
        whitening, stretch = self.whitening, self.whitening.stretch(inputs[-1])
        if whitening.signs is not None:  # PyMC starts at 0, which no sign allows
            logs = pt.where(value * whitening.signs > 0, pt.log(abs(value)), whitening.centre)
            value = pt.where(abs(whitening.signs) > 0, logs, value)
        moves = value / stretch - whitening.centre * stretch
        if whitening.factor.ndim == 1:
            return moves / whitening.factor
        return pt.linalg.solve(whitening.factor, moves, b_ndim=1)


def model_inputs(target: Target) -> dict[str, Array]:
    prior, factor = target.prior, target.whitening.factor
    inputs = {field.name: getattr(target.whitening, field.name) for field in fields(Whitening)}
    log_determinant = np.linalg.slogdet(factor)[1] if factor.ndim == 2 else np.log(factor).sum()
    inputs |= {"log_determinant": log_determinant, "scales": prior.scales, "basis": prior.basis}
    inputs["shape"] = float(prior.shape)
    if prior.is_hierarchical:
        inputs["groups"] = prior.groups
        inputs["hyper_scales"] = np.full(len(prior.group_names), prior.hyper_scale)
    for i, term in enumerate(target.likelihood.terms()):
        inputs |= {f"data_{i}_{j}": array for j, array in enumerate(term.arrays)}
        inputs |= {f"span_{i}": [term.start, term.stop], f"power_{i}": float(term.power)}
    return {
        name: np.asarray(value, order="C") for name, value in inputs.items() if value is not None
    }


def build_model(target: Target) -> pm.Model:
    arrays = model_inputs(target)
    data = {name: pytensor.shared(array, name, borrow=True) for name, array in arrays.items()}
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
        options = {"mu": zero, "default_transform": Whitened(whitening, data["log_determinant"])}
        if family == "laplace":
            u = pm.Laplace("u", b=scales, **options)
        elif family == "student-t":
            u = pm.StudentT("u", nu=data["shape"], sigma=scales, **options)
        else:
            u = pm.Normal("u", sigma=scales, **options)
        theta = data["basis"] @ u if "basis" in data else u
        for i, term in enumerate(target.likelihood.terms()):
            own = theta[data[f"span_{i}"][0] : data[f"span_{i}"][1]]
            observed = [data[f"data_{i}_{j}"] for j in range(len(term.arrays))]
            value = LogLikelihood(term.kernel).make_node(own, *observed).outputs[0]
            pm.Potential(f"likelihood_{i}", data[f"power_{i}"] * value)
    return model


def labelled_model(target: Target, names: list[str]) -> pm.Model:
    """The sampled model, with `lam` in the user's units, starting from the mode."""
    to_user = target.prior.to_user
    with build_model(target) as model:
        model.add_coord("parameter", names)
        dense = to_user.toarray() if sparse.issparse(to_user) else to_user
        pm.Deterministic("lam", pytensor.shared(dense, "to_user") @ model["u"], dims="parameter")
    return model


_compiled: dict[Any, tuple[Any, list[str]]] = {}


def log_density(target: Target) -> Callable[[Array], tuple[float, Array]]:
    """The model's log density and gradient at a position. Calls release the GIL."""
    arrays = model_inputs(target)
    kernels = tuple(term.kernel for term in target.likelihood.terms())
    structure = (target.prior.family, kernels, *((n, a.dtype, a.ndim) for n, a in arrays.items()))
    if structure not in _compiled:
        _compiled[structure] = _compile(build_model(target))
    function, names = _compiled[structure]
    data = [arrays[name] for name in names]
    ends = np.cumsum([0, *map(len, target.origin())])
    variables = [slice(start, stop) for start, stop in itertools.pairwise(ends)]

    def evaluate(position: Array) -> tuple[float, Array]:
        value, gradient = function(*[position[variable].copy() for variable in variables], *data)
        return float(value), gradient

    return evaluate


def _compile(model: pm.Model) -> tuple[Any, list[str]]:
    """Unlike nutpie's own compiler, this loads from PyTensor's disk cache in a new process."""
    *hyper, z = model.value_vars
    logp = model.logp()
    gradient = pt.concatenate(pt.grad(logp, [z, *hyper]))
    with model:
        compiled = pm.compile([z, *hyper], [logp, gradient], mode="NUMBA")
    function = compiled.vm.jit_fn
    function.targetoptions["nogil"] = True
    return function, [variable.name for variable in compiled.maker.fgraph.inputs[1 + len(hyper) :]]
