"""Open a model. The imports are lazy, so that a job that only calls an endpoint needs no torch."""

from typing import Any
from weakref import WeakValueDictionary

from whentoask.core.plugin_files import resolve
from whentoask.models.in_python import as_model
from whentoask.models.interface import LanguageModel
from whentoask.models.source import ModelSource

_networks_in_use: WeakValueDictionary[tuple, Any] = WeakValueDictionary()


def connect(source: ModelSource) -> LanguageModel:
    if source.wrapper:
        return resolve(source.wrapper).around(connect(source.model_copy(update={"wrapper": None})))

    if source.endpoint and source.endpoint.python:
        return as_model(resolve(source.endpoint.python))

    if source.endpoint:
        from whentoask.models.endpoint import EndpointModel

        return EndpointModel(source)

    if source.vision is not None:
        from whentoask.models.vision import VisionModel

        return VisionModel(source)

    return _local_model(source)


def _local_model(source: ModelSource) -> LanguageModel:
    """Return a model with a cache of its own. Roles that name the same weights share one copy."""
    from whentoask.models.loading import load_network
    from whentoask.models.local import LocalModel

    folders = [folder.resolve() for folder in (source.folder, *source.tuned) if folder]
    weights = (*folders, source.device, source.precision, source.share_prefixes)
    if (network := _networks_in_use.get(weights)) is None:
        network = _networks_in_use[weights] = load_network(source)
    return LocalModel.load(source, network)
