"""Run a job's models at their real shapes on torch's meta device, and count the bytes held at once.

Meta tensors have shapes and no values. So the real code loads, budgets, encodes and trains, and
only what needs a value, such as the choice of a token, is left out.
"""

import sys
import weakref
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

from whentoask.methods.critics import ActorCriticTraining
from whentoask.methods.critics.archer import ArcherTrainer, Fresh
from whentoask.models.chat import Continuation
from whentoask.models.connect import connect
from whentoask.models.interface import Sampling
from whentoask.models.local import decoding, elementwise, kernels, likelihood, loading
from whentoask.models.local import model as local
from whentoask.models.local.likelihood import plan_micro_batches, score_micro_batch
from whentoask.models.local.tree import Segment, in_passes
from whentoask.models.source import ModelSource
from whentoask.training import loop
from whentoask.training.settings import GRPOTrainingConfig, TrainingConfig
from whentoask.training.snapshots import as_scored

FOUR_BITS = 0.516  # bytes of a weight in NF4, with its share of the twice quantised scales
FORMAT = SimpleNamespace(ending_at=lambda _: {0}, plain=False, folder=None)
VISION_TOWER = {"hidden_size": 1280, "intermediate_size": 3420, "depth": 32, "num_heads": 16}
LINEAR = functional.linear
ATEN = torch.ops.aten
IN_PLACE = {ATEN.addmm_.default, ATEN.add_.Tensor, ATEN.mul_.Tensor, ATEN.index_copy_.default}
IN_PLACE |= {ATEN.masked_fill_.Scalar, ATEN.normal_.default, ATEN.uniform_.default}


class Allocations(TorchDispatchMode):
    """Follows every storage on the meta device from its first use until it is freed."""

    def __init__(self):
        super().__init__()
        self.now = self.peak = 0
        self.live, self.shapes = set(), {}

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        result = self._result(operation, arguments, options or {})
        for tensor in result if isinstance(result, tuple | list) else [result]:
            if isinstance(tensor, torch.Tensor) and tensor.is_meta:
                storage = tensor.untyped_storage()
                if storage._cdata not in self.live:
                    self.live.add(storage._cdata)
                    self.add(storage.nbytes())
                    weakref.finalize(storage, self._free, storage._cdata, storage.nbytes())
        return result

    def add(self, size):
        self.now += size
        self.peak = max(self.peak, self.now)

    def _free(self, name, size):
        self.live.remove(name)
        self.now -= size

    def _result(self, operation, arguments, options):
        """Meta kernels are slow, and the layers are alike, so shapes are remembered."""
        if operation in IN_PLACE and arguments[0].is_meta:
            return arguments[0]
        if not _makes_new_tensors(operation):
            return operation(*arguments, **options)
        key = operation, _layout(arguments), _layout([*options.items()])
        if (known := self.shapes.get(key)) is not None:
            return tuple(_empty(*one) for one in known) if len(known) > 1 else _empty(*known[0])
        result = operation(*arguments, **options)
        made = result if isinstance(result, tuple) else [result]
        if all(isinstance(tensor, torch.Tensor) and tensor.is_meta for tensor in made):
            self.shapes[key] = _layout(made)
        return result


@cache
def _makes_new_tensors(operation):
    aliases = any(part.alias_info for part in operation._schema.arguments)
    return not aliases and "view" not in str(operation)


def _layout(value):
    if isinstance(value, torch.Tensor):
        return value.shape, value.stride(), value.dtype, value.device
    return tuple(map(_layout, value)) if isinstance(value, tuple | list) else value


def _empty(shape, stride, dtype, device):
    return torch.empty_strided(shape, stride, dtype=dtype, device=device)


def peak_bytes(plan, job, lengths, shards=1):
    """Return the most that the job holds. `lengths` has each role's longest prompt and reply."""
    with _as_a_card(plan) as held:
        sources = {role: ModelSource(**job.values[role]) for role in lengths}
        if sources.get("model", ModelSource()).vision is not None:
            _look(_config(plan, sources["model"].folder), *lengths["model"])
            return held.peak
        settings = job.settings if job.tuning else None
        trains_alone = isinstance(settings, TrainingConfig)
        models = {
            role: connect(source)
            for role, source in sources.items()
            if not (role == "model" and trains_alone)
        }
        policy = loop.TrainableModel(sources["model"], settings, 0) if settings else None
        if shards > 1:
            return _learn_in_shards(policy, held, shards, *lengths["model"])
        learn = _learner(policy, models.get("model"), *lengths["model"]) if policy else None
        if learn:
            learn(warm_up=True)  # which leaves the optimiser's state
        for role, model in models.items():
            _infer(model, *lengths[role], job, role)
        if isinstance(settings, GRPOTrainingConfig | ActorCriticTraining):
            actor = local.LocalModel(policy.network, FORMAT, policy.budget)
            _infer(actor, *lengths["model"], job, "model")
        if learn:
            learn(warm_up=False)
        return held.peak


def peak_bytes_of_a_snapshot(plan, job, prompt, reply):
    """Return the most that a training job holds once its trainer is gone."""
    with _as_a_card(plan) as held:
        source = as_scored(ModelSource(**job.values["model"]), job.settings, job.folder)
        _infer(local.LocalModel.load(source), prompt, reply, job, "model")
        return held.peak


def _branches(prompt, reply, first=1):
    """One longest prompt, with more longest replies than any pass will take."""
    count = 2 + 4096 // reply
    return [Continuation((first,) * prompt, (2 + at,) * reply) for at in range(count)]


def _infer(model, prompt, reply, job, role):
    """Fill the cache twice over, as far as the job's calls could, and then score from it."""
    usage = job.workload.get(role)
    if usage and usage.written:
        count = min(2 * (model.cache_budget // (prompt + reply) + 1), int(usage.calls) + 1)
        prompts = [(1, 1 + at) + (1,) * (prompt - 2) for at in range(count)]
        model.generate_tokens(prompts, Sampling(reply, temperature=1))
    if job.step.name != "predict.episodes":
        with suppress(InterruptedError):
            model._in_micro_batches(_branches(prompt, reply), partial(_only_the_first, model))


def _only_the_first(model, continuations):
    model._entropies(continuations)
    raise InterruptedError


class _FusedNorm(torch.autograd.Function):
    """What a GPU's kernel keeps: its input, and a number for each row."""

    @staticmethod
    def forward(context, rows):
        context.save_for_backward(rows, rows.new_empty(rows.shape[:-1], dtype=torch.float32))
        return torch.empty_like(rows)

    @staticmethod
    def backward(context, gradient):
        return torch.empty_like(context.saved_tensors[0])


def _decode(batch, noise, sampling, stops):
    """Take a whole pass, which makes the cache, and then a step of as many replies as may run."""
    engine, prompt = batch.engine, batch.waiting[0].prompt
    slots = engine.cache.take(len(prompt))
    rows = min(len(noise), batch.most_running, max(len(engine.cache) // len(prompt), 1))
    reading = [Segment(prompt, slots)] * min(len(noise), engine.tokens_per_pass // len(prompt) + 1)
    engine.last_logits(next(in_passes(reading, engine.tokens_per_pass)), 1)
    logits = engine.last_logits([Segment(prompt[-1:], slots)] * rows, rows)
    decoding.draw(logits, noise[:rows, 0], sampling.temperature)
    engine.cache.unpin(slots)
    return enumerate([None] * len(noise))


def _largest_pass(policy, prompt, reply):
    branches = _branches(prompt, reply)
    passes = plan_micro_batches(policy.network, [one.inputs for one in branches], policy.budget)
    return [branches[at] for at in max(passes, key=len)]


def _learner(policy, frozen, prompt, reply):
    """Return a function that takes one update, on the largest pass or else on a tiny one."""

    def chosen(warm_up):
        return [Continuation((1,), (2,))] if warm_up else _largest_pass(policy, prompt, reply)

    if isinstance(policy.settings, ActorCriticTraining):
        backbone = SimpleNamespace(model=frozen, hidden_size=8)
        trainer = ArcherTrainer(
            policy, SimpleNamespace(environment=None, backbone=backbone), [], policy.settings
        )
        return lambda warm_up: trainer._reinforce([Fresh(one, 1.0) for one in chosen(warm_up)])

    trained = [weights for weights in policy.network.parameters() if weights.requires_grad]
    # The optimiser's two moments, and TRL's reference model or adapter.
    copies = 3 if getattr(policy.settings, "beta", 0) else 2
    state = [torch.empty_like(weights) for weights in trained for _ in range(copies)]

    def learn(warm_up):
        assert state
        policy.within_memory(lambda: _backward(policy, chosen(warm_up)))

    return learn


def _backward(policy, continuations):
    scores = score_micro_batch(policy.network.train(), continuations, policy.budget, 0.8, True)
    torch.cat(list(scores.logprobs)).sum().backward()


def _learn_in_shards(policy, held, shards, prompt, reply):
    """FSDP needs several processes, so the pass is run in bfloat16, and its state is added."""
    network = policy.network.to(torch.bfloat16)
    count = sum(weights.numel() for weights in network.parameters())
    layer = sum(weights.numel() for weights in network.model.layers[0].parameters())
    outside = count - layer * len(network.model.layers)
    # In bfloat16 with a gradient, which is reduced in float32. The next layer is fetched meanwhile.
    state = 16 * count / shards + (2 + 2 + 4) * outside + 2 * layer
    if not policy.source.tokens_per_pass:
        loading.hold(policy, loop.costs.state_bytes(count, policy.settings, shards))
        policy.budget = loading.tokens_per_pass(network, policy.source, learns=True)
    _backward(policy, [Continuation((1,), (2,))])
    before = held.peak = held.now
    _backward(policy, _largest_pass(policy, prompt, reply))
    return state + held.peak - before


@torch.no_grad()
def _look(config, prompt, reply, samples=5):
    """A vision tower's shapes depend on values, so it is only loaded, and the text is run."""
    with torch.device("meta"):
        network = AutoModelForImageTextToText.from_config(config, dtype=torch.bfloat16)
    shape = config.get_text_config()
    size = shape.num_key_value_heads * shape.hidden_size // shape.num_attention_heads
    tokens = prompt + samples * (prompt + reply)
    kept = torch.empty(
        shape.num_hidden_layers, 2, tokens, size, dtype=torch.bfloat16, device="meta"
    )
    states = network.get_input_embeddings()(torch.empty(prompt, dtype=torch.long, device="meta"))
    network.model.language_model.layers[0].mlp(states)
    del kept


def _config(plan, folder):
    """The model's own folder, or that of the job that tuned it fully."""
    if tuning := plan.jobs.get(Path(folder) / "manifest.json"):
        model = tuning.models["model"]
    else:
        models = (model for job in plan.jobs.values() for model in job.local_models.values())
        model = next(model for model in models if model.folder.value == str(folder))
    shape = model.entry.architecture
    text = shape.model_dump(exclude={"model_type", "tokenizer", "chat_template"}, exclude_none=True)
    if shape.model_type == "qwen2_5_vl":
        tower = VISION_TOWER | {"out_hidden_size": shape.hidden_size}
        return AutoConfig.for_model(shape.model_type, text_config=text, vision_config=tower)
    return AutoConfig.for_model(shape.model_type, **text)


def _flash_forward(query, key, value, *_, **__):
    sums = query.new_empty(query.shape[:2], dtype=torch.float32)
    return torch.empty_like(query), sums, *(query.new_empty(0) for _ in range(3))


def _flash_backward(gradient, *inputs, **_):
    return tuple(map(torch.empty_like, inputs[:3]))


def _autocast_linear(rows, weight, bias=None):
    return LINEAR(rows.bfloat16(), weight.bfloat16(), None if bias is None else bias.bfloat16())


@contextmanager
def _as_a_card(plan):
    held, saved = Allocations(), weakref.WeakKeyDictionary()

    def settings_of(folder):
        return plan.jobs[Path(folder) / "manifest.json"].values["settings"]

    def network(folder, dtype, quantization_config=None, **_):
        with torch.device("meta"):
            built = AutoModelForCausalLM.from_config(_config(plan, folder), dtype=dtype)
        if quantization_config:
            linear = [part for part in built.model.modules() if isinstance(part, torch.nn.Linear)]
            saved[built] = (2 - FOUR_BITS) * sum(part.weight.numel() for part in linear)
            held.add(-saved[built])
        held.peak = held.now  # a real loader never holds the head apart from tied embeddings
        return built

    def adapted(base, config, **_):
        with torch.device("meta"):
            return get_peft_model(base, config)

    def with_adapter(base, folder, is_trainable):
        values = settings_of(folder)
        modules = list(values["lora_modules"]) or "all-linear"
        dropout = values["lora_dropout"]
        config = LoraConfig(r=values["lora_rank"], target_modules=modules, lora_dropout=dropout)
        return adapted(base, config)

    def bytes_of(built):
        return sum(weights.nbytes for weights in built.parameters()) - saved.get(built, 0)

    card = SimpleNamespace(total_memory=1e9 * plan.site.gpu_memory_gb)
    replaced = [
        (torch.cuda, "current_device", lambda: 0),
        (torch.cuda, "get_device_properties", lambda _: card),
        (functional, "linear", _autocast_linear),
        (likelihood, "linear", _autocast_linear),
        (kernels, "has_flash", lambda _: True),
        (kernels, "has_paged_attention", lambda _: True),
        (ATEN, "_flash_attention_forward", _flash_forward),
        (ATEN, "_flash_attention_backward", _flash_backward),
        (elementwise, "rms_norm", lambda rows, *_: _FusedNorm.apply(rows)),
        (AutoModelForCausalLM, "from_pretrained", network),
        (PeftModel, "from_pretrained", with_adapter),
        (loading, "prepare_device", lambda *_, **__: None),
        (loading, "tuning_of", lambda folder: settings_of(folder)["tuning"]),
        (loading, "_bytes_of", bytes_of),
        (loop, "get_peft_model", adapted),
        (loop, "format_of", lambda _: FORMAT),
        (local, "format_of", lambda _: FORMAT),
        (decoding.Batch, "decode", _decode),
    ]
    with ExitStack() as stack:
        for owner, name, value in replaced:
            stack.enter_context(mock.patch.object(owner, name, value, create=True))
        paged = SimpleNamespace(attend=lambda query, *_: torch.empty_like(query))
        sys.modules[name := "whentoask.models.local.paged"] = paged
        stack.callback(sys.modules.pop, name)
        yield stack.enter_context(held)
