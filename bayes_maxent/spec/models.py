"""The keys of each model."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    model_validator,
)

from bayes_maxent.priors.families import FAMILIES, Hierarchical
from bayes_maxent.spec.sections import (
    Errors,
    LayerNames,
    Moments,
    PriorSpec,
    Question,
    Resolution,
    SamplerSpec,
    SupportSpec,
    TermPriorSpec,
    ValidationSpec,
    Wording,
    as_wording,
)
from bayes_maxent.spec.values import (
    FeatureClass,
    Finite,
    Keys,
    Label,
    Names,
    Positive,
    Solver,
    as_list,
    lowered,
)


class Spec(Keys):
    table_keys: ClassVar[tuple[str, ...]] = ("data",)

    model: str
    title: str | None = Field(default=None, description="The heading of the report.")
    credit: str | None = Field(
        default=None, description="Where the data come from; shown in the report."
    )
    data: str | None = Field(default=None, description="A table: CSV, xlsx, Parquet or others.")
    each: Label | None = Field(default=None, description="A column; one fit for each value.")
    only: Label | None = Field(default=None, description="The one value of `each` to fit.")
    weights: Label | None = Field(default=None, description="A column of counts.")
    counts: bool = Field(
        default=False, description="Counts are really counts, even if they look like a mistake."
    )
    sampling_weights: Label | None = Field(
        default=None, description="A column of survey weights, on any scale."
    )
    cluster: Label | None = Field(
        default=None, description="A column that names what was sampled: a person, a school."
    )
    strata: Label | None = Field(
        default=None, description="A column that names the strata of a survey."
    )
    robust: bool = Field(
        default=False, description="Give the posterior the width that the data's spread shows."
    )
    categorical: Names = Field(
        default=[], description="Columns to take as labels, exactly as typed."
    )
    missing: Names | None = Field(
        default=None, description="Further codes for a missing value, such as -99."
    )
    blank: Finite | None = Field(
        default=None, description="The number that an empty cell of a feature stands for."
    )
    prior: PriorSpec = Field(default_factory=PriorSpec)
    priors: dict[Label, TermPriorSpec] = Field(
        default={}, description="For single terms or coefficients, in your own units."
    )
    sampler: SamplerSpec = Field(default_factory=SamplerSpec)
    questions: dict[Label, Question] = Field(default={}, description="To answer, by name.")
    labels: dict[
        Label,
        Annotated[Wording, BeforeValidator(as_wording, json_schema_input_type=Wording | str)],
    ] = Field(default={}, description="For each column, its name and unit in reports and tables.")

    @model_validator(mode="after")
    def _keys_of_each(self) -> Self:
        if self.only is not None and not self.each:
            raise ValueError("`only` names a value of the column `each`")
        if not self.is_many and any(own.between for own in self.questions.values()):
            raise ValueError("`between` compares two fits, so it needs `each`, without `only`")
        return self

    @property
    def is_many(self) -> bool:
        """Whether it stands for several fits."""
        return bool(self.each) and self.only is None

    def of_one(self, value: str) -> Self:
        """The model of one value of `each`."""
        questions = {name: own for name, own in self.questions.items() if not own.between}
        title = f"{self.title}: {value}" if self.title else value
        return self.model_copy(update={"only": value, "questions": questions, "title": title})

    @property
    def has_stated_prior(self) -> bool:
        return self.prior.is_stated or bool(self.priors)

    @property
    def learns_a_scale(self) -> bool:
        """Whether any stated prior does."""
        stated = [self.prior.family, *(own.family for own in self.priors.values())]
        return any(issubclass(FAMILIES[name], Hierarchical) for name in stated if name)

    @property
    def roles(self) -> list[str]:
        """The columns that say how the rows were sampled."""
        names = [self.weights, self.sampling_weights, self.cluster, self.strata, self.each]
        return [*filter(None, names)]

    @property
    def is_adjusted(self) -> bool:
        """Whether intervals come from the study's design rather than from the model alone."""
        return bool(self.sampling_weights or self.cluster or self.strata or self.robust)

    @property
    def is_clustered(self) -> bool:
        """Whether checks must take the rows as they were sampled: together, or with weights."""
        return bool(self.cluster or self.sampling_weights)

    @property
    def missing_codes(self) -> list[str]:
        return self.missing or []

    def files(self) -> list[str]:
        """Every file that the model reads, as typed."""
        paths = [getattr(self, key) for key in self.table_keys]
        paths += [question.rows for question in self.questions.values()]
        return [path for path in paths if isinstance(path, str)]


class FormulaSpec(Spec):
    formula: str = Field(description="`outcome ~ features`, or the features alone.")


class TargetSpec(FormulaSpec):
    moments: Moments | None = Field(
        default=None, description="Features' means, or a factor's margin; or a table of them."
    )
    n: int | None = Field(
        default=None, ge=1, le=10**15, description="Observations behind the targets."
    )
    errors: Errors | None = Field(
        default=None, description="The moments' standard errors, or a table of their covariance."
    )
    theta: Positive | None = Field(
        default=None, description="The weight of the entropy against χ²/2; by default learned."
    )

    @model_validator(mode="after")
    def _errors_of_moments(self) -> Self:
        if self.moments is None and (self.errors or self.theta):
            raise ValueError("`errors` and `theta` go with `moments`")
        if self.theta and self.has_stated_prior:
            raise ValueError("`theta` is the prior, so it takes no `prior` or `priors`")
        return self


class MaxentSpec(TargetSpec):
    table_keys = ("data", "support", "moments", "errors")

    model: Literal["maxent"] = "maxent"
    support: SupportSpec = Field(description="Values or an interval a variable, or a table.")
    base: Label | None = Field(
        default=None, description="The base measure: a column or an expression."
    )
    resolution: Resolution | None = Field(
        default=None, description="The step to which the data were rounded; or one a variable."
    )
    solver: Solver = "newton"

    @model_validator(mode="after")
    def _data_or_moments(self) -> Self:
        if self.moments is not None and (self.data or self.weights):
            raise ValueError("give either `data` or `moments`, not both")
        if self.moments is not None and (self.is_adjusted or self.each):
            raise ValueError(
                "`cluster`, `strata`, `sampling_weights`, `robust` and `each` need rows"
            )
        if self.moments is None and self.n:
            raise ValueError("`n` goes with `moments`; with data it is counted")
        if self.moments is not None and self.resolution:
            raise ValueError("`resolution` is that of data, and not of `moments`")
        return self


class ReweightSpec(TargetSpec):
    table_keys = ("data", "population", "moments", "errors")

    model: Literal["reweight"] = "reweight"
    population: str | None = Field(default=None, description="A table whose means are the targets.")
    population_weights: Label | None = Field(default=None, description="Its column of weights.")
    treatment: Label | None = Field(
        default=None, description="A column, whose controls are matched to its treated rows."
    )
    treated: Label | None = Field(default=None, description="Its label for the treated rows.")
    cap: Annotated[Finite, Field(gt=1)] | None = Field(
        default=None, description="The largest weight, as a multiple of the mean."
    )

    @model_validator(mode="after")
    def _one_source_of_targets(self) -> Self:
        if [self.moments, self.population, self.treatment].count(None) != 2:
            raise ValueError("give the targets by one of `moments`, `population` and `treatment`")
        for key, needed in (("population_weights", "population"), ("treated", "treatment")):
            if getattr(self, key) and not getattr(self, needed):
                raise ValueError(f"`{key}` goes with `{needed}`")
        if self.n and self.treatment:
            raise ValueError("with `treatment` the treated rows are counted, so remove `n`")
        return self


class LogisticSpec(FormulaSpec):
    table_keys = ("data", "support")

    model: Literal["logistic"] = "logistic"
    reference: Label | None = Field(
        default=None, description="By default the first class when sorted."
    )
    generative: Literal["monte-carlo", "exact"] = "monte-carlo"
    support: SupportSpec | None = Field(default=None, description="The domain of an exact fit.")
    expectations: str | None = Field(default=None, description="Features h for E[h(X) | class].")

    @model_validator(mode="after")
    def _support_if_exact(self) -> Self:
        if (self.generative == "exact") != (self.support is not None):
            raise ValueError("`generative: exact` and `support` go together")
        return self


class ChoiceSpec(FormulaSpec):
    model: Literal["choice"] = "choice"
    group: Names = Field(default=[], description="The columns that identify a choice set.")
    alternatives: Names = Field(default=[], description="For data with one row a choice.")
    available: Label | None = Field(default=None, description="A 0/1 column: what was on offer.")

    @model_validator(mode="after")
    def _one_layout(self) -> Self:
        if not (self.group or self.alternatives):
            raise ValueError("'group' is missing. With one row a choice, list the `alternatives`")
        if self.alternatives and (
            self.group or len(set(self.alternatives)) < max(2, len(self.alternatives))
        ):
            raise ValueError("`alternatives` lists two or more, each once, and takes no `group`")
        return self


class PairwiseSpec(Spec):
    model: Literal["pairwise"] = "pairwise"
    variables: Names | None = Field(
        default=None, description="By default every column but the weights."
    )
    coding: Literal["plus-minus", "zero-one"] = "plus-minus"
    likelihood: Literal["auto", "exact", "pseudo"] = "auto"
    threshold: Finite = Field(default=0.1, ge=0, description="The size of coupling that matters.")
    couplings: Literal["potts", "ordinal"] = Field(
        default="potts", description="One for each pair of labels, or of ordered items."
    )
    order: dict[Label, list[Label]] | list[Label] | None = Field(
        default=None, description="Labels from low to high, for every item or by item."
    )
    incomplete: Literal["keep", "drop"] = Field(
        default="keep", description="What becomes of rows with blank answers."
    )
    by: Label | None = Field(default=None, description="A column whose groups each get a network.")

    @model_validator(mode="after")
    def _order_of_items(self) -> Self:
        if self.order and self.couplings != "ordinal":
            raise ValueError("`order` goes with `couplings: ordinal`")
        if self.by and self.by in (self.variables or ()):
            raise ValueError(f"{self.by!r} names the groups, so remove it from `variables`")
        return self

    @property
    def roles(self) -> list[str]:
        return [*super().roles, *filter(None, [self.by])]


class PresenceSpec(FormulaSpec):
    table_keys = ("data", "background")

    model: Literal["presence"] = "presence"
    features: Annotated[list[FeatureClass], BeforeValidator(as_list)] | None = Field(
        default=None, min_length=1, description="By default chosen by the number of presences."
    )
    normalizer: Literal["sampled", "exact"] = "sampled"
    background: str | None = Field(
        default=None, description="A table of background sites, or target-group."
    )
    layers: LayerNames | None = Field(
        default=None, description="A raster for each variable; or a folder, or a file of bands."
    )
    study_area: str | None = Field(default=None, description="A GeoJSON file, or a raster mask.")
    thin: Annotated[Literal["cell"] | Positive, BeforeValidator(lowered)] | None = Field(
        default=None, description="Keep one record a cell, or records this many km apart."
    )
    spatial_blocks: int = Field(
        default=64, ge=0, le=10_000, description="To measure clustering by; 0 ignores it."
    )
    maps: bool = Field(default=True, description="With `each` and `layers`, whether to map ranges.")
    futures: dict[Label, LayerNames] = Field(
        default={}, description="By name, other climates' layers, for maps of change."
    )
    background_size: int = Field(default=10_000, ge=10, le=1_000_000)
    coordinates: tuple[str, str] | None = Field(default=None, description="The x and y columns.")
    crs: str | None = Field(default=None, description="The coordinates' system, such as EPSG:4326.")
    bias: Label | None = Field(default=None, description="The column or layer of sampling effort.")
    output: Literal["cloglog", "logistic", "raw"] = "cloglog"
    clamp: bool = True
    pool_species: bool = Field(default=False, description="Fit records of several names as one.")
    validation: ValidationSpec = Field(default_factory=ValidationSpec)

    @model_validator(mode="after")
    def _keys_of_layers(self) -> Self:
        if not self.layers and (self.study_area or self.futures):
            raise ValueError("`study_area` and `futures` go with `layers`")
        if self.futures and not (self.each and self.maps):
            raise ValueError("`futures` are mapped with `each`. For one fit, use the `map` command")
        if self.has_target_group and not self.each:
            raise ValueError(
                "a target-group background is the sites of all species, so name their column "
                "under `each`. To fit just one, add `only`"
            )
        return self

    @property
    def has_target_group(self) -> bool:
        return lowered(self.background) in ("target-group", "target group")

    @property
    def missing_codes(self) -> list[str]:
        return [*super().missing_codes, "-9999"]  # as Maxent's files write it

    def files(self) -> list[str]:
        tables = [
            path
            for path in super().files()
            if not (self.has_target_group and path == self.background)
        ]
        sets = [self.layers, self.study_area, *self.futures.values()]
        named = (own.values() if isinstance(own, dict) else [own] for own in filter(None, sets))
        return [*tables, *(path for own in named for path in own)]


SPECS: dict[str, type[Spec]] = {
    "maxent": MaxentSpec,
    "logistic": LogisticSpec,
    "choice": ChoiceSpec,
    "pairwise": PairwiseSpec,
    "presence": PresenceSpec,
    "reweight": ReweightSpec,
}
