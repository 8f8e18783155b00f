"""The keys that have keys of their own: a prior, a support, a question."""

import math
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    Discriminator,
    Field,
    Tag,
    model_validator,
)

from bayes_maxent.priors.families import FAMILIES
from bayes_maxent.spec.values import (
    Bound,
    Finite,
    Keys,
    Label,
    Names,
    Positive,
    PriorFamily,
    Shares,
)


class FamilySpec(Keys):
    df: Positive = Field(default=4, description="Degrees of freedom of the Student-t.")
    slab: Positive = Field(default=2.5, description="The horseshoe's scale for large effects.")


class PriorSpec(FamilySpec):
    family: PriorFamily | None = Field(default=None, description="By default the model chooses.")
    scale: Positive | None = Field(
        default=None, description="By default 2.5; see the page on priors."
    )
    autoscale: bool = Field(
        default=True, description="If false, the prior is on λ in your own units."
    )
    intercept_scale: Positive | None = Field(default=None, description="The scale for intercepts.")

    @property
    def is_stated(self) -> bool:
        """Whether the user has chosen the prior of the slopes."""
        return bool(self.family or self.scale or not self.autoscale)

    @property
    def is_on_mixtures(self) -> bool:
        """Whether it is on orthonormalized features, rather than on each feature by itself."""
        return self.autoscale and not (self.family and FAMILIES[self.family].is_sparse)


class TermPriorSpec(FamilySpec):
    """In the user's units."""

    family: PriorFamily = "normal"
    mean: Finite = 0
    scale: Positive


class SamplerSpec(Keys):
    method: Literal["nuts", "importance", "none"] = Field(
        default="nuts", description="none gives ML and MAP alone."
    )
    engine: Literal["native", "pymc"] = Field(
        default="native", description="pymc samples the plain PyMC model, more slowly."
    )
    draws: int = Field(default=1000, ge=20, description="Draws in each chain.")
    chains: int = Field(default=4, ge=2, le=64)
    seed: int = Field(default=1, ge=0, lt=2**63)
    retries: int = Field(default=3, ge=0, le=5, description="Further runs after a failed verdict.")

    @model_validator(mode="after")
    def _engine_has_method(self) -> Self:
        if (self.engine, self.method) == ("pymc", "importance"):
            raise ValueError("the engine `pymc` has no importance sampling")
        return self


class Domain(Keys):
    values: list[Label] | None = Field(default=None, min_length=2)
    interval: tuple[Bound, Bound] | None = Field(
        default=None, description="Either end may be .inf."
    )

    integers: tuple[Bound, Bound] | None = Field(
        default=None, description="The first and the last whole number; either may be .inf."
    )

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if [self.values, self.interval, self.integers].count(None) != 2:
            raise ValueError("give one of `values`, `interval` and `integers`")
        if self.ends and not self.ends[0] < self.ends[1]:
            raise ValueError("the interval's lower end must be below its upper end")
        if any(math.isfinite(end) and end % 1 for end in self.integers or ()):
            raise ValueError("the ends of `integers` must be whole numbers")
        return self

    @property
    def ends(self) -> tuple[float, float] | None:
        return self.interval or self.integers

    @property
    def is_unbounded(self) -> bool:
        return any(map(math.isinf, self.ends or ()))


def _either(mapping: Any, other: Any) -> Any:
    """A union whose errors speak only of the kind that was given."""
    kinds = Annotated[mapping, Tag("")] | Annotated[other, Tag(" ")]
    scalars = str | int | float
    return Annotated[kinds, Discriminator(lambda value: " " * isinstance(value, scalars))]


if TYPE_CHECKING:
    SupportSpec = dict[str, Domain] | str
    Moments = dict[str, dict[str, float] | float] | str
    Errors = dict[str, float] | str
    Resolution = dict[str, float] | float
    LayerNames = dict[str, str] | str
else:
    SupportSpec = _either(Annotated[dict[str, Domain], Field(min_length=1)], str)
    Moments = _either(dict[str, _either(dict[Label, Finite], Finite)], str)
    LayerNames = _either(dict[Label, str], str)
    Errors = _either(dict[str, Positive], str)
    Resolution = _either(dict[str, Annotated[Finite, Field(ge=0)]], Annotated[Finite, Field(ge=0)])


class ValidationSpec(Keys):
    method: Literal["random", "blocks"] = "random"
    folds: int = Field(default=5, ge=2, le=50)
    column: Label | None = Field(
        default=None, description="A column that assigns each row to a fold."
    )


class Question(Keys):
    parameters: Label | None = Field(default=None, description="A function of λ: time / price.")
    contrast: dict[Label, tuple[Label, Label]] | None = Field(
        default=None, min_length=1, description="For each column, its value before and after."
    )
    average: dict[Label, Label] | None = Field(
        default=None, description="The mean prediction, with these columns set."
    )
    elasticity: Label | None = Field(default=None, description="The column that grows by 1%.")
    expect: Label | None = Field(default=None, description="A function of the variables: x > 3.")
    quantile: Shares | None = Field(default=None, min_length=1)
    of: Label | None = Field(default=None, description="Whose quantile.")
    scale: Literal["difference", "ratio", "odds-ratio"] = "difference"
    by: Names = Field(default=[], description="Columns; an answer for each of their levels.")
    where: Label | None = Field(
        default=None, description="The rows that a scenario changes, or the states to condition on."
    )
    rows: str | None = Field(default=None, description="A table to average over.")
    weights: Label | None = Field(default=None, description="Its column of weights.")
    effect: Literal["population-averaged", "conditional", "group-specific"] | None = None
    between: tuple[Label, Label] | None = Field(
        default=None, description="Two values of `each`: the second fit against the first."
    )

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        scenario = ("by", "where", "rows", "weights", "effect")
        options = {
            "parameters": (),
            "contrast": ("scale", *scenario),
            "average": scenario,
            "elasticity": scenario,
            "expect": ("by", "where"),
            "quantile": ("of", "by", "where"),
        }
        given = self.model_dump(exclude_defaults=True, exclude={"between"})
        if len(kinds := [key for key in given if key in options]) != 1:
            raise ValueError(f"a question has exactly one of {', '.join(options)}")
        if stray := [key for key in given if key not in (*kinds, *options[kinds[0]])]:
            raise ValueError(f"`{stray[0]}` does not go with `{kinds[0]}`")
        if self.weights and not self.rows:
            raise ValueError("`weights` names a column of `rows`; the fitted rows have their own")
        return self


class Wording(Keys):
    name: Label | None = None
    unit: Label | None = None


def as_wording(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value
