"""The kinds of value that keys take, as leniently as people type them."""

import re
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args, get_origin

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    WithJsonSchema,
    model_validator,
)

from bayes_maxent.errors import suggestion
from bayes_maxent.frozen import Frozen
from bayes_maxent.priors.families import FAMILIES


def squeezed(name: str) -> str:
    """A feature's name without what people type as they like: blanks, backticks, ^ for **."""
    return re.sub(r"[\s`]", "", name).replace("^", "**").replace('"', "'")


def is_of_sd(key: str) -> bool:
    """Whether a key of `priors` names the SD of group effects."""
    return bool(re.fullmatch(r"(.*:)?(sd|cor)\(.*\|.*\)", squeezed(key)))


def as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


def _as_label(value: Any) -> Any:
    value = value.item() if hasattr(value, "item") else value
    return str(value) if isinstance(value, int | float) else value


def _as_bound(value: Any) -> Any:
    return value.lower().replace(".inf", "inf") if isinstance(value, str) else value


def lowered(value: Any) -> Any:
    return value.strip().lower().replace("_", "-") if isinstance(value, str) else value


Label = Annotated[
    str, BeforeValidator(_as_label), WithJsonSchema({"type": ["string", "number", "boolean"]})
]
Names = Annotated[list[Label], BeforeValidator(as_list, json_schema_input_type=list[Label] | Label)]
Bound = Annotated[float, BeforeValidator(_as_bound)]
Finite = Annotated[float, Field(allow_inf_nan=False)]
Share = Annotated[float, Field(gt=0, lt=1)]
Shares = Annotated[
    list[Share], BeforeValidator(as_list, json_schema_input_type=list[Share] | Share)
]
Positive = Annotated[float, Field(ge=1e-30, le=1e30)]
if TYPE_CHECKING:
    PriorFamily = str
else:
    PriorFamily = Literal[*FAMILIES]
Solver = Literal["newton", "gradient-ascent", "iterative-scaling"]
FeatureClass = Annotated[
    Literal["linear", "quadratic", "product", "hinge"], BeforeValidator(lowered)
]


class Keys(Frozen):
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        keys: dict[str, Any] = {}
        for typed, value in given.items():
            key = str(typed).strip().lower()
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {typed!r}. {suggestion(key, cls.model_fields)}")
            if key in keys:
                raise ValueError(f"the key {key!r} is given twice")
            kind = cls.model_fields[key].annotation
            is_choice = any(get_origin(part) is Literal for part in (kind, *get_args(kind)))
            keys[key] = lowered(value) if is_choice else value
        return {key: value for key, value in keys.items() if value is not None}
