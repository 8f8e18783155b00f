"""A fit's variables and parameters as people say them: "children: 3+ against 0"."""

import re
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from bayes_maxent.data.headers import folded
from bayes_maxent.families.base import Family
from bayes_maxent.priors.coordinates import Parameter
from bayes_maxent.spec import Wording
from bayes_maxent.terms.design import Design

_VARIABLES = ("variable", "first", "second", "grouping", "by", "outcome")
_SENTENCES = ("response", "of", "note")
_AGAINST = r" against [^×]*?(?= ×|$)"
_FEATURES = ("feature", "component", "parameter")


@dataclass(frozen=True)
class Words:
    family: Family

    def variable(self, name: str) -> str:
        """With its unit, if the model's `labels` give one."""
        stated = {folded(column): own for column, own in self.family.spec.labels.items()}
        own = stated.get(folded(name), Wording())
        return (own.name or name) + f" ({own.unit})" * bool(own.unit)

    def sentence(self, text: str) -> str:
        """With each labelled column that stands in it, outside quotes, under its name."""
        names = {column: own.name for column, own in self.family.spec.labels.items() if own.name}

        def worded(match: re.Match[str]) -> str:
            word, before = match[0].strip("`"), text[: match.start()]
            is_level = word in self._levels and before.endswith((" = ", ": ", " against "))
            return match[0] if is_level else names.get(word, match[0])

        return re.sub(r"'[^']*'|`[^`]*`|[\w.]+", worded, text)

    @cached_property
    def _levels(self) -> set[str]:
        """One may be spelled like a column, as `treatment` often is."""
        labelled = self.family.rows.select_dtypes("category")
        return {level for _, own in labelled.items() for level in own.cat.categories}

    def _of_design(self, design: Design) -> dict[str, str]:
        terms = [term for term in design.terms if term.is_estimated]
        return {name: term.in_words(name, self.variable) for term in terms for name in term.names}

    @cached_property
    def _features(self) -> dict[str, str]:
        groupings = self.family.groups.groupings
        designs = [self.family.main_design, *(p.design for own in groupings for p in own.parts)]
        return {name: words for own in designs for name, words in self._of_design(own).items()}

    def _feature(self, own: Parameter) -> str:
        words = self._features.get(own.name, own.name)
        if own.term in ("h", "J") and own.name not in self._features:
            names = map(self.variable, own.name[2:-1].split(","))
            words = " with ".join(names) + ": field" * (own.term == "h")
        return words if own.of_class is None else f"{own.of_class}: {words}"

    @cached_property
    def parameters(self) -> dict[str, str]:
        """By label: those of the summary, of the features, and of a row's group effects."""
        groups = self.family.groups
        effects = [effect for _, effect in groups.effects]
        words = self._features | {
            p.label: self._feature(p) for p in self.family.parameters + effects
        }
        for own, i, j in zip(groups.parameters, *groups.covariances.places, strict=True):
            first, second = (self._feature(effects[k]) for k in (j, i))
            what = f"SD of {first}" if i == j else f"Correlation of {first} and {second}"
            words[own.label] = f"{what}, between groups of {self.variable(effects[i].term)}"
        return words

    @cached_property
    def pieces(self) -> dict[str, str]:
        """The parameters that are one of a curve's basis, each with that curve."""
        terms = self.family.main_design.term_of
        curves = {
            name: f"the curve of {', '.join(map(self.variable, term.usage.columns))}"
            for name, term in terms.items()
            if term.is_piece(name)
        }
        return curves | {
            p.label: curves[p.name] for p in self.family.parameters if p.name in curves
        }

    def briefly(self, labels: list[str]) -> list[str]:
        """For a sentence, in which a curve stands once for all its pieces."""
        named = (self.pieces.get(label) or self.parameters.get(label, label) for label in labels)
        return list(dict.fromkeys(named))

    def table(self, table: pd.DataFrame) -> pd.DataFrame:
        """A quantity, without the rows of a curve's pieces."""
        if "feature" in table:
            table = table[~table["feature"].isin(self.pieces)].reset_index(drop=True)
        if "claim_1" in table:  # its features are expressions of their own
            return table.assign(feature=table["feature"].map(self.sentence))
        features = [
            name for name in (*_FEATURES, *["effect"] * ("grouping" in table)) if name in table
        ]
        worded = {
            name: table[name].map(lambda own: self.parameters.get(own, own)) for name in features
        }
        for name in (name for name in _VARIABLES if name in table):
            worded[name] = table[name].map(
                {own: self.variable(own) for own in table[name].unique()}
            )
        if "target" in table and "feature" in worded:  # a level's share, and so no contrast
            worded["feature"] = worded["feature"].str.replace(_AGAINST, "", regex=True)
        worded |= {name: table[name].map(self.sentence) for name in _SENTENCES if name in table}
        return table.assign(**worded)
