"""One constructor for each kind of model. Their keys are those of a model file."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from bayes_maxent.api import Model
from bayes_maxent.data.tables import TableLike
from bayes_maxent.files import LayerFiles, PathLike
from bayes_maxent.fitting import OwnPrior
from bayes_maxent.spec import Solver

type Names = str | Iterable[str]
type Labels = str | float | Iterable[str | float]
type Settings = Mapping[str, Any]


class Maxent(Model):
    """A density or distribution on a stated support, from data or from moments.

    Args:
        formula: The features, without an outcome.
        support: For each variable its `values`, `interval` or `integers`; or a table.
        base: The base measure: a column of the support's table, or an expression.
        moments: The features' means or a factor's margin, in place of data; or a table of them.
        n: The number of observations behind the moments.
        errors: The moments' standard errors, or a table of their covariance.
        theta: The weight of the entropy against χ²/2; by default it is learned.
        resolution: The step to which the data were rounded; or one for each variable.
        solver: How the moments are matched.
        data: A table or its path. It may be left to `fit`.
        each: A column. `fit` then gives one fit for each of its values.
        only: The one value of `each` to fit.
        weights: A column of whole counts.
        counts: Whether counts are really counts, where they look like a mistake.
        sampling_weights: A column of survey weights, on any scale.
        cluster: A column that names what was sampled, such as a person or a school.
        strata: A column that names the strata of a survey.
        robust: Whether the posterior gets the width that the data's spread shows.
        categorical: Columns to take as labels, exactly as typed.
        missing: Further codes for a missing value, such as -99.
        blank: The number that an empty cell of a feature stands for.
        prior: As in `{"family": "laplace", "scale": 1}`; or a function that makes λ in PyMC.
        priors: By term or coefficient, as in `{"x": {"mean": 0.3, "scale": 0.1}}`.
        sampler: Any of `method`, `engine`, `draws`, `chains`, `seed` and `retries`.
        questions: By name, each with the keys of `Fit.ask`.
        labels: For each column, its name in reports; or `{"name": ..., "unit": ...}`.
        title: The heading of the report.
        credit: Where the data come from.
    """

    def __init__(
        self,
        formula: str,
        *,
        support: Mapping[str, Settings] | TableLike,
        base: str | None = None,
        moments: Mapping[str, float | Mapping[Any, float]] | TableLike | None = None,
        n: int | None = None,
        errors: Mapping[str, float] | TableLike | None = None,
        theta: float | None = None,
        resolution: float | Mapping[str, float] | None = None,
        solver: Solver = "newton",
        data: TableLike | None = None,
        each: str | None = None,
        only: str | float | None = None,
        weights: str | None = None,
        counts: bool = False,
        sampling_weights: str | None = None,
        cluster: str | None = None,
        strata: str | None = None,
        robust: bool = False,
        categorical: Names = (),
        missing: Labels | None = None,
        blank: float | None = None,
        prior: Settings | OwnPrior | None = None,
        priors: Mapping[str, Settings] | None = None,
        sampler: Settings | None = None,
        questions: Mapping[str, Settings] | None = None,
        labels: Mapping[str, str | Settings] | None = None,
        title: str | None = None,
        credit: str | None = None,
    ) -> None:
        super().__init__(model="maxent", **_arguments(locals()))


class Reweight(Model):
    """Weights for a sample that meet targets: raking, entropy balancing, MAIC or refinement.

    Args:
        formula: `outcomes ~ features to match`, or the features alone.
        moments: The features' means or a factor's margin; or a table of them.
        n: The number of observations behind the targets, if they are estimates.
        errors: The moments' standard errors, or a table of their covariance.
        theta: The weight of the entropy against χ²/2; by default it is learned.
        population: A complete table whose means are the targets.
        population_weights: Its column of weights or counts.
        treatment: A column, whose controls are matched to its treated rows.
        treated: Its label for the treated rows, if that is not plain.
        cap: The largest weight, as a multiple of the mean.
        data: A table or its path. It may be left to `fit`.
        each: A column. `fit` then gives one fit for each of its values.
        only: The one value of `each` to fit.
        weights: A column of whole counts.
        counts: Whether counts are really counts, where they look like a mistake.
        sampling_weights: A column of base weights, on any scale.
        cluster: A column that names what was sampled, such as a person or a school.
        strata: A column that names the strata of a survey.
        robust: It changes nothing, as these intervals always are.
        categorical: Columns to take as labels, exactly as typed.
        missing: Further codes for a missing value, such as -99.
        blank: The number that an empty cell of a feature stands for.
        prior: As in `{"family": "laplace", "scale": 1}`; or a function that makes λ in PyMC.
        priors: By term or coefficient, as in `{"x": {"mean": 0.3, "scale": 0.1}}`.
        sampler: Any of `method`, `engine`, `draws`, `chains`, `seed` and `retries`.
        questions: By name, each with the keys of `Fit.ask`.
        labels: For each column, its name in reports; or `{"name": ..., "unit": ...}`.
        title: The heading of the report.
        credit: Where the data come from.
    """

    def __init__(
        self,
        formula: str,
        *,
        moments: Mapping[str, float | Mapping[Any, float]] | TableLike | None = None,
        n: int | None = None,
        errors: Mapping[str, float] | TableLike | None = None,
        theta: float | None = None,
        population: TableLike | None = None,
        population_weights: str | None = None,
        treatment: str | None = None,
        treated: str | float | None = None,
        cap: float | None = None,
        data: TableLike | None = None,
        each: str | None = None,
        only: str | float | None = None,
        weights: str | None = None,
        counts: bool = False,
        sampling_weights: str | None = None,
        cluster: str | None = None,
        strata: str | None = None,
        robust: bool = False,
        categorical: Names = (),
        missing: Labels | None = None,
        blank: float | None = None,
        prior: Settings | OwnPrior | None = None,
        priors: Mapping[str, Settings] | None = None,
        sampler: Settings | None = None,
        questions: Mapping[str, Settings] | None = None,
        labels: Mapping[str, str | Settings] | None = None,
        title: str | None = None,
        credit: str | None = None,
    ) -> None:
        super().__init__(model="reweight", **_arguments(locals()))


class Logistic(Model):
    """Binary or multinomial logistic regression.

    Args:
        formula: `outcome ~ features`, or `cbind(hits, misses) ~ features`.
        reference: The reference class; by default the first when sorted.
        generative: "exact" fits a density to each class, on the `support`.
        support: As for `Maxent`.
        expectations: The features h for E[h(X) | class].
        data: A table or its path. It may be left to `fit`.
        each: A column. `fit` then gives one fit for each of its values.
        only: The one value of `each` to fit.
        weights: A column of whole counts.
        counts: Whether counts are really counts, where they look like a mistake.
        sampling_weights: A column of survey weights, on any scale.
        cluster: A column that names what was sampled, such as a person or a school.
        strata: A column that names the strata of a survey.
        robust: Whether the posterior gets the width that the data's spread shows.
        categorical: Columns to take as labels, exactly as typed.
        missing: Further codes for a missing value, such as -99.
        blank: The number that an empty cell of a feature stands for.
        prior: As in `{"family": "laplace", "scale": 1}`; or a function that makes λ in PyMC.
        priors: By term or coefficient, as in `{"x": {"mean": 0.3, "scale": 0.1}}`.
        sampler: Any of `method`, `engine`, `draws`, `chains`, `seed` and `retries`.
        questions: By name, each with the keys of `Fit.ask`.
        labels: For each column, its name in reports; or `{"name": ..., "unit": ...}`.
        title: The heading of the report.
        credit: Where the data come from.
    """

    def __init__(
        self,
        formula: str,
        *,
        reference: str | float | None = None,
        generative: Literal["monte-carlo", "exact"] = "monte-carlo",
        support: Mapping[str, Settings] | TableLike | None = None,
        expectations: str | None = None,
        data: TableLike | None = None,
        each: str | None = None,
        only: str | float | None = None,
        weights: str | None = None,
        counts: bool = False,
        sampling_weights: str | None = None,
        cluster: str | None = None,
        strata: str | None = None,
        robust: bool = False,
        categorical: Names = (),
        missing: Labels | None = None,
        blank: float | None = None,
        prior: Settings | OwnPrior | None = None,
        priors: Mapping[str, Settings] | None = None,
        sampler: Settings | None = None,
        questions: Mapping[str, Settings] | None = None,
        labels: Mapping[str, str | Settings] | None = None,
        title: str | None = None,
        credit: str | None = None,
    ) -> None:
        super().__init__(model="logistic", **_arguments(locals()))


class Choice(Model):
    """A choice among the alternatives of each set.

    Args:
        formula: `chosen ~ features`.
        group: With one row an alternative: the column or columns that identify a set.
        alternatives: With one row a choice: the alternatives, as its columns name them.
        available: A 0/1 column that says which alternatives were on offer.
        data: A table or its path. It may be left to `fit`.
        each: A column. `fit` then gives one fit for each of its values.
        only: The one value of `each` to fit.
        weights: A column of whole counts.
        counts: Whether counts are really counts, where they look like a mistake.
        sampling_weights: A column of survey weights, on any scale.
        cluster: A column that names what was sampled, such as a person or a school.
        strata: A column that names the strata of a survey.
        robust: Whether the posterior gets the width that the data's spread shows.
        categorical: Columns to take as labels, exactly as typed.
        missing: Further codes for a missing value, such as -99.
        blank: The number that an empty cell of a feature stands for.
        prior: As in `{"family": "laplace", "scale": 1}`; or a function that makes λ in PyMC.
        priors: By term or coefficient, as in `{"x": {"mean": 0.3, "scale": 0.1}}`.
        sampler: Any of `method`, `engine`, `draws`, `chains`, `seed` and `retries`.
        questions: By name, each with the keys of `Fit.ask`.
        labels: For each column, its name in reports; or `{"name": ..., "unit": ...}`.
        title: The heading of the report.
        credit: Where the data come from.
    """

    def __init__(
        self,
        formula: str,
        *,
        group: Names = (),
        alternatives: Labels = (),
        available: str | None = None,
        data: TableLike | None = None,
        each: str | None = None,
        only: str | float | None = None,
        weights: str | None = None,
        counts: bool = False,
        sampling_weights: str | None = None,
        cluster: str | None = None,
        strata: str | None = None,
        robust: bool = False,
        categorical: Names = (),
        missing: Labels | None = None,
        blank: float | None = None,
        prior: Settings | OwnPrior | None = None,
        priors: Mapping[str, Settings] | None = None,
        sampler: Settings | None = None,
        questions: Mapping[str, Settings] | None = None,
        labels: Mapping[str, str | Settings] | None = None,
        title: str | None = None,
        credit: str | None = None,
    ) -> None:
        super().__init__(model="choice", **_arguments(locals()))


class Presence(Model):
    """A species distribution from presences and background.

    Args:
        formula: `presence ~ variables`; with `background` or `layers`, the variables alone.
        background: The background sites, or "target-group"; `data` is then the presences.
        layers: A raster for each variable, their folder, or a file of bands.
        study_area: A GeoJSON file or a raster mask, to which the layers are cut.
        thin: "cell" keeps one record a cell; a number keeps records that many km apart.
        spatial_blocks: How many blocks the records' clustering is measured by; 0 ignores it.
        maps: With `each` and `layers`, whether to map ranges and richness.
        futures: By name, the layers of other climates, for maps of change.
        background_size: The cells to draw from the layers.
        coordinates: The x and y columns.
        crs: The coordinates' system, such as EPSG:4326.
        features: Any of linear, quadratic, hinge and product; by default by the sample size.
        normalizer: Whether the background is a sample, or the whole landscape.
        bias: The column or layer of sampling effort.
        pool_species: Whether to fit the records of several names as one.
        output: The scale of predictions.
        clamp: Whether predictions clip each variable to its training range.
        validation: Any of `method`, `folds` and `column`.
        data: A table or its path. It may be left to `fit`.
        each: A column. `fit` then gives one fit for each of its values.
        only: The one value of `each` to fit.
        weights: A column of whole counts.
        counts: Whether counts are really counts, where they look like a mistake.
        sampling_weights: A column of survey weights, on any scale.
        cluster: A column that names what was sampled, such as a person or a school.
        strata: A column that names the strata of a survey.
        robust: Whether the posterior gets the width that the data's spread shows.
        categorical: Columns to take as labels, exactly as typed.
        missing: Further codes for a missing value, such as -99.
        blank: The number that an empty cell of a feature stands for.
        prior: As in `{"family": "laplace", "scale": 1}`; or a function that makes λ in PyMC.
        priors: By term or coefficient, as in `{"x": {"mean": 0.3, "scale": 0.1}}`.
        sampler: Any of `method`, `engine`, `draws`, `chains`, `seed` and `retries`.
        questions: By name, each with the keys of `Fit.ask`.
        labels: For each column, its name in reports; or `{"name": ..., "unit": ...}`.
        title: The heading of the report.
        credit: Where the data come from.
    """

    def __init__(
        self,
        formula: str,
        *,
        background: TableLike | None = None,
        layers: LayerFiles | None = None,
        study_area: PathLike | None = None,
        thin: Literal["cell"] | float | None = None,
        spatial_blocks: int = 64,
        maps: bool = True,
        futures: Mapping[str, LayerFiles] | None = None,
        background_size: int = 10_000,
        coordinates: Sequence[str] | None = None,
        crs: str | None = None,
        features: Names | None = None,
        normalizer: Literal["sampled", "exact"] = "sampled",
        bias: str | None = None,
        pool_species: bool = False,
        output: Literal["cloglog", "logistic", "raw"] = "cloglog",
        clamp: bool = True,
        validation: Settings | None = None,
        data: TableLike | None = None,
        each: str | None = None,
        only: str | float | None = None,
        weights: str | None = None,
        counts: bool = False,
        sampling_weights: str | None = None,
        cluster: str | None = None,
        strata: str | None = None,
        robust: bool = False,
        categorical: Names = (),
        missing: Labels | None = None,
        blank: float | None = None,
        prior: Settings | OwnPrior | None = None,
        priors: Mapping[str, Settings] | None = None,
        sampler: Settings | None = None,
        questions: Mapping[str, Settings] | None = None,
        labels: Mapping[str, str | Settings] | None = None,
        title: str | None = None,
        credit: str | None = None,
    ) -> None:
        super().__init__(model="presence", **_arguments(locals()))


class Pairwise(Model):
    """An Ising, Potts or ordinal network.

    Args:
        variables: By default, every column but the weights.
        coding: Of the reported fields and couplings.
        likelihood: By default it is exact where that is affordable.
        threshold: The size of coupling that matters.
        couplings: One for each pair of labels, or one for each pair of ordered items.
        order: Labels from low to high, for every item or by item.
        incomplete: What becomes of rows with blank answers.
        by: A column whose groups each get a network.
        data: A table or its path. It may be left to `fit`.
        each: A column. `fit` then gives one fit for each of its values.
        only: The one value of `each` to fit.
        weights: A column of whole counts.
        counts: Whether counts are really counts, where they look like a mistake.
        sampling_weights: A column of survey weights, on any scale.
        cluster: A column that names what was sampled, such as a person or a school.
        strata: A column that names the strata of a survey.
        robust: Whether the posterior gets the width that the data's spread shows.
        categorical: Columns to take as labels, exactly as typed.
        missing: Further codes for a missing value, such as -99.
        blank: The number that an empty cell of a feature stands for.
        prior: As in `{"family": "laplace", "scale": 1}`; or a function that makes λ in PyMC.
        priors: By term or coefficient, as in `{"x": {"mean": 0.3, "scale": 0.1}}`.
        sampler: Any of `method`, `engine`, `draws`, `chains`, `seed` and `retries`.
        questions: By name, each with the keys of `Fit.ask`.
        labels: For each column, its name in reports; or `{"name": ..., "unit": ...}`.
        title: The heading of the report.
        credit: Where the data come from.
    """

    def __init__(
        self,
        *,
        variables: Labels | None = None,
        coding: Literal["plus-minus", "zero-one"] = "plus-minus",
        likelihood: Literal["auto", "exact", "pseudo"] = "auto",
        threshold: float = 0.1,
        couplings: Literal["potts", "ordinal"] = "potts",
        order: Mapping[str, Labels] | Labels | None = None,
        incomplete: Literal["keep", "drop"] = "keep",
        by: str | None = None,
        data: TableLike | None = None,
        each: str | None = None,
        only: str | float | None = None,
        weights: str | None = None,
        counts: bool = False,
        sampling_weights: str | None = None,
        cluster: str | None = None,
        strata: str | None = None,
        robust: bool = False,
        categorical: Names = (),
        missing: Labels | None = None,
        blank: float | None = None,
        prior: Settings | OwnPrior | None = None,
        priors: Mapping[str, Settings] | None = None,
        sampler: Settings | None = None,
        questions: Mapping[str, Settings] | None = None,
        labels: Mapping[str, str | Settings] | None = None,
        title: str | None = None,
        credit: str | None = None,
    ) -> None:
        super().__init__(model="pairwise", **_arguments(locals()))


def _arguments(names: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in names.items() if name not in ("self", "__class__")}
