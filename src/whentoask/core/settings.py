"""Read the YAML files that people write, and the base of the settings that they hold."""

import io
from collections import Counter
from collections.abc import Collection
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import AfterValidator, BaseModel, ConfigDict, model_validator
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.composer import Composer
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from whentoask.core.errors import UserError, unknown

# Each of these holds for the file as it is written, and again once its aliases are expanded.
MOST_BYTES = 1_000_000
MOST_LEVELS = 20
MOST_VALUES = 20_000  # with their keys. Our largest config has about 1,000.


class Settings(BaseModel):
    """The base of every config: it is frozen, and refuses a key that it does not know."""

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


def read_yaml(path: Path, as_typed: bool = False) -> dict[str, Any]:
    """Read YAML 1.2, in which `1e-4` is a number, `no` is a word, and a repeated key is an error.

    With `as_typed`, numbers stay text, so that a name such as 0042 or 1.10 is not changed.
    """
    try:
        if path.stat().st_size > MOST_BYTES:
            raise UserError(f"{path} is over {MOST_BYTES:,} bytes, which is too much for a config.")
        content = _parsed(path.read_bytes(), str(path), as_typed)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except _TooLargeError as error:
        raise UserError(f"{path} is too much for a config: {error}.") from None
    except (YAMLError, ValueError, KeyError, TypeError) as error:  # the last two: odd tags or keys
        reason = str(error).partition("To suppress")[0].strip()
        raise UserError(f"{path} is not valid YAML: {reason}") from None
    if not isinstance(content, dict | None):
        raise UserError(f"{path} must hold `key: value` lines, with a space after each colon.")
    return deepcopy(content or {})


@lru_cache(maxsize=64)
def _parsed(text: bytes, name: str, as_typed: bool) -> Any:
    """Every plan reads the same few files, and the parser is slow."""
    reader = YAML(typ="safe", pure=True)
    reader.Composer = _Bounded
    if as_typed:
        reader.Constructor = _AsTyped
    reader.max_depth = MOST_LEVELS
    stream = io.BytesIO(text)
    stream.name = name  # for the parser's errors
    return reader.load(stream)


class _TooLargeError(Exception):
    """A document passes one of the limits on its size."""


class _Bounded(Composer):
    """Measures a document before it is built, since building it copies what merge keys name."""

    written = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.written += 1
        if self.written > MOST_VALUES:
            raise _TooLargeError(f"it has over {MOST_VALUES:,} keys and values")
        return super().compose_node(parent, index)

    def compose_document(self) -> Any:
        root = super().compose_document()
        nodes, characters = [(root, 1)], 0
        for node, level in nodes:
            if isinstance(node, ScalarNode):
                characters += len(node.value)
            else:
                nodes += [(inner, level + 1) for inner in _inside(node)]
            for size, most, unit in (
                (len(nodes), MOST_VALUES, "keys and values"),
                (characters, MOST_BYTES, "characters"),
                (level, MOST_LEVELS, "levels"),
            ):
                if size > most:
                    raise _TooLargeError(f"its aliases expand to over {most:,} {unit}")
        return root


def _inside(node: Node) -> list[Node]:
    is_mapping = isinstance(node, MappingNode)
    return [inner for pair in node.value for inner in pair] if is_mapping else node.value


class _AsTyped(SafeConstructor):
    """Builds every value but null as the text that was typed."""


for _kind in ("bool", "float", "int", "timestamp"):
    _AsTyped.add_constructor(f"tag:yaml.org,2002:{_kind}", SafeConstructor.construct_yaml_str)
