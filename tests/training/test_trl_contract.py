"""If TRL moves a method that we override, ours would never be called, or be called wrongly."""

import inspect

import pytest

from whentoask.training.dpo import SharedDPOTrainer
from whentoask.training.grpo import SharedGRPOTrainer
from whentoask.training.loop import MicroBatchMixin
from whentoask.training.parallel import FSDPCheckpointMixin
from whentoask.training.sft import SharedSFTTrainer

STEP = {
    "training_step": [],
    "get_train_dataloader": [],
    "save_model": [],
    "_load_from_checkpoint": [],
    "_save_optimizer_and_scheduler": ["output_dir"],
    "_load_optimizer_and_scheduler": ["checkpoint"],
}
# What each trainer overrides, with the leading parameters that it counts on.
OVERRIDDEN = {
    SharedSFTTrainer: STEP,
    SharedDPOTrainer: STEP | {"_prepare_dataset": ["dataset"]},
    SharedGRPOTrainer: STEP
    | {
        "training_step": ["model", "inputs", "num_items_in_batch"],
        "_prepare_inputs": ["generation_batch"],
        "_get_per_token_logps_and_entropies": [
            "model",
            "input_ids",
            "attention_mask",
            "logits_to_keep",
        ],
    },
}


@pytest.mark.parametrize("ours", OVERRIDDEN)
def test_every_override_still_has_its_original(ours):
    theirs = ours.__bases__[-1]
    defined = {
        name
        for kind in (ours, MicroBatchMixin, FSDPCheckpointMixin)
        for name, member in vars(kind).items()
        if callable(member)
    }
    assert {name for name in defined if hasattr(theirs, name)} == {"__init__", *OVERRIDDEN[ours]}
    for name, expected in OVERRIDDEN[ours].items():
        parameters = list(inspect.signature(getattr(theirs, name)).parameters)
        assert parameters[1 : 1 + len(expected)] == expected


@pytest.mark.parametrize("caller", ["_compute_loss", "_generate_and_score_completions"])
def test_grpo_still_takes_its_log_probabilities_from_our_override(caller):
    source = inspect.getsource(getattr(SharedGRPOTrainer, caller))
    assert "self._get_per_token_logps_and_entropies(" in source
