"""Open a model. The imports are lazy, so that a job that only calls an endpoint needs no torch."""

from whentoask.models.interface import LanguageModel
from whentoask.models.source import ModelSource


def connect(source: ModelSource) -> LanguageModel:
    if source.endpoint:
        from whentoask.models.endpoint import EndpointModel

        return EndpointModel(source)

    if source.vision is not None:
        from whentoask.models.vision import VisionModel

        return VisionModel(source)

    from whentoask.models.local import LocalModel

    return LocalModel.load(source)
