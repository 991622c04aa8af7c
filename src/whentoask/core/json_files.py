"""JSON from outside the project, checked against the shape that is expected of it."""

from codecs import BOM_UTF8
from functools import cache
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from whentoask.core.errors import invalid

Shape = TypeVar("Shape")
_adapter = cache(TypeAdapter)


def parse_json(source: object, content: bytes, shape: type[Shape]) -> Shape:
    """An error names the source, and the place in it."""
    try:
        return validate_json(content, shape)
    except ValidationError as error:
        raise invalid(source, error) from None


def validate_json(content: bytes, shape: type[Shape]) -> Shape:
    return _adapter(shape).validate_json(content.removeprefix(BOM_UTF8))  # type: ignore[arg-type]
