"""Read a YAML file that a person wrote."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import SafeConstructor

from whentoask.core.errors import UserError

MOST_BYTES = 1_000_000
MOST_LEVELS = 20
MOST_VALUES = 100_000  # once aliases are expanded


class _AsTyped(SafeConstructor):
    """Builds every value but null as the text that was typed."""


for _kind in ("bool", "float", "int", "timestamp"):
    _AsTyped.add_constructor(f"tag:yaml.org,2002:{_kind}", SafeConstructor.construct_yaml_str)


def read_yaml(path: Path, as_typed: bool = False) -> dict[str, Any]:
    """YAML 1.2, in which `1e-4` is a number, `no` is a word, and a repeated key is an error.

    With `as_typed`, numbers stay text, so that a name such as 0042 or 1.10 is not changed.
    """
    reader = YAML(typ="safe", pure=True)
    if as_typed:
        reader.Constructor = _AsTyped
    reader.max_depth = MOST_LEVELS
    try:
        if path.stat().st_size > MOST_BYTES:
            raise UserError(f"{path} is over {MOST_BYTES:,} bytes, which is too much for a config.")
        content = reader.load(path)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except (YAMLError, ValueError) as error:
        reason = str(error).partition("To suppress")[0].strip()
        raise UserError(f"{path} is not valid YAML: {reason}") from None
    if not isinstance(content, dict | None):
        raise UserError(f"{path} must hold `key: value` lines, with a space after each colon.")

    values: list[Any] = [content]
    for value in values:
        if isinstance(value, dict | list):
            values += value.values() if isinstance(value, dict) else value
        if len(values) > MOST_VALUES:
            raise UserError(f"The aliases in {path} expand to over {MOST_VALUES:,} values.")
    return content or {}
