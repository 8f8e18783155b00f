"""The base of everything that a fit saves as JSON."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict


class Frozen(BaseModel):
    model_config = ConfigDict(
        frozen=True, defer_build=True, arbitrary_types_allowed=True, ser_json_inf_nan="strings"
    )

    def replace(self, **changes: Any) -> Self:
        """A checked copy, without the cached arrays."""
        fields = {name: getattr(self, name) for name in type(self).model_fields}
        return type(self)(**(fields | changes))
