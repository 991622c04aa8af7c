"""The base of everything that is read from a config file."""

from collections import Counter
from collections.abc import Collection
from typing import Any

from pydantic import AfterValidator, BaseModel, ConfigDict, model_validator

from whentoask.core.errors import unknown


class Settings(BaseModel):
    """Immutable, and strict about its keys: a typo must not fall back to a default."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, dict):
            for key in values:
                if key not in cls.model_fields:
                    raise ValueError(unknown("key", key, cls.model_fields))
        return values


def each_once(kind: str, valid: Collection[str] | None = None) -> AfterValidator:
    """Return a check that no name in a list repeats, and that each is `valid` if that is given."""

    def check(names: list) -> list:
        for name, count in Counter(names).items():
            if valid is not None and name not in valid:
                raise ValueError(unknown(kind, name, valid))
            if count > 1:
                raise ValueError(f"names the {kind} '{name}' twice")
        return names

    return AfterValidator(check)
