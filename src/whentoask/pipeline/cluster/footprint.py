"""What a job holds on its device at the worst moment, by its budgets and its longest prompt."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from whentoask.core.layout import CONFIG
from whentoask.core.settings import read_yaml
from whentoask.models.architecture import (
    CONTEXT_BYTES,
    LOGIT_BYTES,
    Architecture,
    Headroom,
    default_tokens_per_pass,
    tokens_per_cache,
)
from whentoask.models.local.tree import largest_micro_batch
from whentoask.planning.jobs import Job
from whentoask.planning.workload import Trial
from whentoask.training import costs
from whentoask.training.settings import AdapterConfig, TrainingConfig

CHARACTERS_PER_TOKEN = 3  # at the least, in a user's own data
SHORTEST_CAP = 256  # of a reply: steps that take no cap as an argument have none above this

# On average: embeddings are not quantised.
BYTES_PER_PARAMETER = {"float32": 4, "bfloat16": 2, "int8": 1.4, "nf4": 0.7}
ADAPTER_SHARE = 5e-4  # of the parameters for each unit of rank, if the model's shape is not known
LINEAR_LAYERS = 7  # in each of a model's layers
VISION_CACHE_TOKENS = 8_000  # one prompt, once for each of its samples
VISION_TOWER_BYTES = 0.5e9  # of its activations for one image


def longest_prompt(job: Job, role: str, trial: Trial) -> int:
    """Return its tokens. For a user's own data, the study's `trial` has the longest prompts."""
    names = [f"{job.step.name} {role}", job.step.name, job.labels.get("dataset"), job.study]
    if listed := next((name for name in names if name in _lengths()), None):
        return _lengths()[listed]
    characters = max(sum(len(message["content"]) for message in chat) for chat in trial.chats)
    return characters // CHARACTERS_PER_TOKEN + trial.room


def longest_reply(job: Job) -> int:
    return max([SHORTEST_CAP, *_caps(job.values)])


def _caps(values: dict[str, Any]) -> Iterator[int]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _caps(value)
        elif name in ("max_new_tokens", "clarifier_tokens", "reply_tokens") and value:
            yield value


@cache
def _lengths() -> dict[Any, int]:
    return read_yaml(CONFIG / "longest.yaml")


class LocalRole(NamedTuple):
    """A local model of a job."""

    weights: Path  # of the base weights, of which there is one copy on a GPU
    parameters: float
    shape: Architecture | None
    precision: str
    adapter: AdapterConfig | None  # that it carries
    tokens_per_pass: int | None  # if the config sets it
    prompt: int  # the tokens of its longest
    reply: int
    cached: float  # the most tokens that its KV cache could have to hold
    sees: bool

    def adapter_parameters(self, adapter: AdapterConfig) -> float:
        share = len(adapter.lora_modules) / LINEAR_LAYERS or 1
        if self.shape:
            return share * self.shape.adapter_parameters(adapter.lora_rank)
        return share * ADAPTER_SHARE * adapter.lora_rank * self.parameters


class TrainedRole(NamedTuple):
    """The model that a job trains."""

    role: LocalRole  # in the precision in which its frozen weights are held
    settings: AdapterConfig
    processes: int

    @property
    def parameters(self) -> float:
        full = self.settings.tuning == "full"
        return self.role.parameters if full else self.role.adapter_parameters(self.settings)


class Footprint(NamedTuple):
    """Bytes in one process."""

    weights: float  # with their training state
    caches: float  # KV caches
    inference: float  # a forward pass without a gradient, which goes on beside the caches
    training: float  # a micro-batch with one, before which the caches are dropped
    cache_tokens: dict[str, int]  # the budget of each role

    @property
    def peak(self) -> float:
        return self.weights + max(self.caches + self.inference, self.training)

    @property
    def on_gpu(self) -> float:
        return CONTEXT_BYTES + self.peak


def footprint(
    roles: dict[str, LocalRole], trained: TrainedRole | None, gpu_bytes: float | None
) -> Footprint:
    """`roles` are the models that only run. A CPU has no `gpu_bytes`."""
    weights = _weight_bytes(list(roles.values()), trained, on_gpu=bool(gpu_bytes))
    room = Headroom.on(gpu_bytes, weights) if gpu_bytes else None
    budgets = {name: _micro_batch_tokens(role, room) for name, role in roles.items()}
    training = 0.0
    if trained:
        budget = _micro_batch_tokens(trained.role, room, trained.settings)
        training = _training_bytes(trained, budget)
        if isinstance(trained.settings, TrainingConfig):  # ArCHer's frozen model has that name
            roles, budgets = roles | {"model": trained.role}, budgets | {"model": budget}
    tokens = {name: tokens_per_cache(roles[name].shape, budgets[name], room) for name in roles}
    caches = [_cache_bytes(roles[name], tokens[name], on_gpu=bool(room)) for name in roles]
    # On a GPU they share one budget, which only a single long sequence can overrun.
    most = max([room.for_caches, *caches]) if room else float("inf")
    inference = max((_inference_bytes(roles[name], budgets[name]) for name in roles), default=0)
    return Footprint(weights, min(sum(caches), most), inference, training, tokens)


def _weight_bytes(roles: Sequence[LocalRole], trained: TrainedRole | None, on_gpu: bool) -> float:
    frozen = [*roles, trained.role] if trained and trained.settings.tuning != "full" else roles
    shared = "bfloat16" if on_gpu else None
    copies = {
        (role.weights, role.precision, None if role.precision == shared else role.adapter): role
        for role in frozen
    }
    size = sum(BYTES_PER_PARAMETER[role.precision] * role.parameters for role in copies.values())
    size += sum(4 * role.adapter_parameters(role.adapter) for role in roles if role.adapter)
    if trained:
        size += costs.state_bytes(trained.parameters, trained.settings, trained.processes)
    return size


def _micro_batch_tokens(
    role: LocalRole, room: Headroom | None, training: AdapterConfig | None = None
) -> int:
    learns, plain_lora = bool(training), bool(training and training.is_plain_lora)
    return role.tokens_per_pass or default_tokens_per_pass(role.shape, room, learns, plain_lora)


def _cache_bytes(role: LocalRole, budget: int, on_gpu: bool) -> float:
    if not role.shape:
        return 0
    most = VISION_CACHE_TOKENS if role.sees else max(budget, role.prompt + role.reply)
    return min(most, role.cached) * role.shape.cache_bytes_per_token("cuda" if on_gpu else "cpu")


def _inference_bytes(role: LocalRole, budget: int) -> float:
    if role.sees or not (shape := role.shape):
        return VISION_TOWER_BYTES
    return max(budget * shape.transient_bytes_per_token, LOGIT_BYTES)


def _training_bytes(trained: TrainedRole, budget: int) -> float:
    role = trained.role
    if not (shape := role.shape):
        return 0
    tokens = largest_micro_batch(role.prompt + role.reply, budget)
    each = shape.activation_bytes_per_token(trained.settings.is_plain_lora)
    layer = tokens * each / shape.num_hidden_layers
    width = 4 if trained.settings.tuning == "full" else 2
    inputs = shape.num_hidden_layers * tokens * shape.hidden_size * width  # of recomputed layers
    # A layer is recomputed only once the activations of the later ones have been freed.
    most = max(budget * each + max(LOGIT_BYTES, layer / 2), 1.5 * layer)
    return most + inputs
