"""One step of each trainer against TRL's own: the same loss, and the same gradients."""

from unittest import mock

import pytest
import torch
from datasets import Dataset
from helpers.tiny import conversations, write_adapter
from helpers.toy_tasks import Said, Vowels
from peft import PeftModel
from transformers import AutoModelForCausalLM, TrainerCallback
from trl import DPOConfig, DPOTrainer, GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer

from whentoask.data.examples import Demonstration, Preference
from whentoask.models.chat import ChatFormat
from whentoask.models.local.decoding import Generated
from whentoask.models.local.model import LocalModel
from whentoask.models.source import ModelSource
from whentoask.training.dpo import SharedDPOTrainer
from whentoask.training.grpo import SharedGRPOTrainer
from whentoask.training.loop import TrainableModel
from whentoask.training.settings import DPOTrainingConfig, GRPOTrainingConfig
from whentoask.training.sft import SharedSFTTrainer

EXAMPLES = conversations()[:8]
SETTINGS = GRPOTrainingConfig(
    learning_rate=1e-3, rollouts=4, max_new_tokens=6, temperature=0.8, beta=0.5
)


@pytest.fixture(params=["llama", "mistral", "qwen2", "qwen3"])
def source(request, tiny, tmp_path):
    folder = tiny(request.param)
    # A budget that splits the step into several passes.
    return ModelSource(folder=folder, tuned=(write_adapter(folder, tmp_path),), tokens_per_pass=90)


def stock(source, trainer, config, rows, batch, **options):
    network = AutoModelForCausalLM.from_pretrained(source.folder)
    arguments = config(
        output_dir=str(source.tuned[0] / "stock"),
        per_device_train_batch_size=batch,
        max_steps=1,
        use_cpu=True,
        bf16=False,
        logging_steps=1,
        save_strategy="no",
        report_to="none",
        **options.pop("settings", {}),
    )
    return trainer(
        PeftModel.from_pretrained(network, source.tuned[0], is_trainable=True),
        args=arguments,
        train_dataset=Dataset.from_list(rows),
        processing_class=ChatFormat(source.folder).tokenizer,
        **options,
    )


def one_step(trainer):
    """The loss and gradients, with the policy first moved away from its reference."""
    gradients = {}
    trained = {n: p for n, p in trainer.model.named_parameters() if ".default." in n}

    class Record(TrainerCallback):
        def on_pre_optimizer_step(self, *_, **__):
            gradients.update({name: parameter.grad.clone() for name, parameter in trained.items()})

    for parameter in trained.values():
        parameter.data *= 1.3
    trainer.args.max_grad_norm = 0
    trainer.add_callback(Record())
    trainer.train()
    assert trainer.state.global_step == 1
    assert all(gradient.abs().sum() > 0 for gradient in gradients.values())
    return {"loss": torch.tensor(trainer.state.log_history[0]["loss"]), **gradients}


def assert_same(ours, theirs):
    torch.testing.assert_close(ours, theirs, atol=2e-5, rtol=1e-3)


def test_sft(source, workspace):
    policy = TrainableModel(source, SETTINGS, seed=0)
    examples = [Demonstration(group="", chat=chat, reply=reply) for chat, reply in EXAMPLES]
    encoded = [policy.format.continuation(*example, ends_turn=True) for example in EXAMPLES]
    rows = [{"input_ids": [*p, *t], "labels": [-100] * len(p) + [*t]} for p, t in encoded]
    theirs = one_step(stock(source, SFTTrainer, SFTConfig, rows, len(rows)))
    assert_same(one_step(SharedSFTTrainer(policy, examples, workspace())), theirs)


@pytest.mark.parametrize("likelihood_weight", [0, 0.7])
def test_dpo(source, workspace, likelihood_weight):
    policy = TrainableModel(source, SETTINGS, seed=0)
    pairs = [Preference(group="", chat=c, chosen=r, rejected="Answer: no") for c, r in EXAMPLES]
    as_text = policy.format.tokenizer.decode
    rows = [
        {
            "prompt": as_text(policy.format.prompt(pair.chat)),
            **pair.model_dump(include={"chosen", "rejected"}),
        }
        for pair in pairs
    ]
    both = {"loss_type": ["sigmoid", "sft"], "loss_weights": [1, likelihood_weight]}
    losses = both if likelihood_weight else {}
    theirs = one_step(stock(source, DPOTrainer, DPOConfig, rows, len(rows), settings=losses))
    settings = DPOTrainingConfig(learning_rate=1e-3, likelihood_weight=likelihood_weight)
    assert_same(one_step(SharedDPOTrainer(policy, pairs, settings, workspace())), theirs)


@pytest.mark.parametrize("loss_type", ["grpo", "dapo"])
@pytest.mark.slow
def test_grpo_on_the_same_rollouts(source, workspace, loss_type):
    assert_grpo_is_trls(source, workspace, loss_type, "group")


@pytest.mark.parametrize("source", ["llama"], indirect=True)
@pytest.mark.parametrize("scale_rewards", ["batch", "none"])
def test_grpo_scales_its_advantages_as_trl_does(source, workspace, scale_rewards):
    assert_grpo_is_trls(source, workspace, "grpo", scale_rewards)


def assert_grpo_is_trls(source, workspace, loss_type, scale_rewards):
    changes = {"max_turns": 1, "token_level": loss_type == "dapo", "scale_rewards": scale_rewards}
    policy = TrainableModel(source, SETTINGS.model_copy(update=changes), seed=0)
    chats = [chat for chat, _ in EXAMPLES]
    rollouts = {}

    class Length(Vowels):
        def rewards(self, states):
            return [len(state.actions[0]) for state in states]

    def reward(prompts, completion_ids, **_):
        for chat, tokens in zip(prompts, completion_ids, strict=True):
            rollouts.setdefault(policy.format.prompt(chat), []).append(tokens)
        return [len(policy.format.decode(tokens)) for tokens in completion_ids]

    def replay(self, prompts, sampling, only):
        return [Generated(rollouts[prompts[at]].pop(), []) for at in only]

    plain = {"loss_type": loss_type, "beta": 0.5, "use_bias_correction_kl": False}
    plain |= {"num_generations": 4, "max_completion_length": 6, "temperature": 0.8}
    plain |= {"scale_rewards": scale_rewards}
    rows = [{"prompt": chat} for chat in chats]
    theirs = one_step(
        stock(
            source,
            GRPOTrainer,
            GRPOConfig,
            rows,
            4 * len(rows),
            reward_funcs=reward,
            settings=plain,
        )
    )
    starts = [Said("", chat) for chat in chats]
    with mock.patch.object(LocalModel, "generate_tokens", replay):
        ours = one_step(SharedGRPOTrainer(policy, Length(), starts, policy.settings, workspace()))
    assert_same(ours, theirs)


def test_the_first_tokens_weight_counts_like_repeating_that_token(tiny, workspace):
    policy = TrainableModel(ModelSource(folder=tiny()), SETTINGS, seed=0)
    chat, reply = EXAMPLES[1]
    example = Demonstration(group="", chat=chat, reply=reply, first_token_weight=3)
    trainer = SharedSFTTrainer(policy, [example], workspace())
    prompt, target = policy.format.continuation(chat, reply, ends_turn=True)
    logits = policy.network(torch.tensor([prompt + target])).logits[0, len(prompt) - 1 : -1]
    rows = [0, 0, *range(len(target))]
    expected = torch.nn.functional.cross_entropy(logits[rows], torch.tensor(target)[rows])
    torch.testing.assert_close(sum(trainer.losses(policy.network, [{"group": 0}])), expected)


def test_grpo_scores_each_turn_after_the_tokens_that_it_was_sampled_from(tiny, workspace):
    """Qwen3's template drops the think block from earlier turns, so turns are not prefixes."""
    policy = TrainableModel(ModelSource(folder=tiny("qwen3", "qwen3")), SETTINGS, seed=0)
    trainer = SharedGRPOTrainer(policy, Vowels(), [Said("", EXAMPLES[0][0])], SETTINGS, workspace())
    batch = trainer._prepare_inputs([{"group": 0}])
    for episode, ours in zip(trainer.episodes, batch["ref_per_token_logps"], strict=True):
        first, second = episode
        assert second.prompt[: len(first.prompt)] != first.prompt
        expected = []
        for prompt, target in episode:
            logits = policy.network(torch.tensor([prompt + target])).logits[0, len(prompt) - 1 : -1]
            expected += (logits / 0.8).log_softmax(1)[range(len(target)), target].tolist()
        assert ours[: len(expected)].tolist() == pytest.approx(expected, abs=1e-4)
