"""A vision-language model's own processor class, loaded so that it needs no torchvision."""

from functools import cache
from pathlib import Path
from typing import Any

from transformers import PROCESSOR_MAPPING, AutoConfig
from transformers.models.auto.image_processing_auto import AutoImageProcessor


def load_processor(folder: Path) -> Any:
    """Return the processor, which resizes with Pillow even where torchvision is installed.

    The two resample differently, so results would otherwise depend on the environment.
    """
    images = AutoImageProcessor.from_pretrained(folder, backend="pil")
    own_class = PROCESSOR_MAPPING[type(AutoConfig.from_pretrained(folder))]
    return without_video(own_class).from_pretrained(folder, image_processor=images)


@cache
def without_video(processor_class: Any) -> Any:
    """Return the class without its video processor, which exists only for torchvision."""
    parts = [name for name in processor_class.get_attributes() if name != "video_processor"]
    overrides = {"get_attributes": classmethod(lambda _: list(parts))}
    return type(processor_class.__name__, (processor_class,), overrides)
