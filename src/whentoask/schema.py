"""The base of everything that is read from a config file."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from whentoask.errors import unknown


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
