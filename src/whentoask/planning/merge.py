"""A user's adapter is merged into its model once. From then on, it is a model like any other."""

import warnings
from dataclasses import dataclass
from pathlib import Path

from whentoask.core.errors import UserError, install
from whentoask.core.files import atomic, write_text
from whentoask.core.layout import RESOURCES


@dataclass(frozen=True)
class Merge:
    base: Path
    adapter: Path
    key: str
    parts: tuple[Path, ...]  # the downloads that come first
    parameters: float | None

    def __str__(self) -> str:
        return f"{self.adapter}, merged into {self.base}"

    @property
    def done(self) -> Path:
        return RESOURCES / "models" / f"merged-{self.key}" / "fetched"

    @property
    def gigabytes(self) -> float:
        return 4 * (self.parameters or 0) / 1e9

    def fetch(self) -> None:
        try:
            from peft import PeftModel
            from transformers import AutoModelForCausalLM, AutoTokenizer
        except ImportError:
            raise UserError(f"Merging an adapter needs PEFT. {install('train')}") from None

        # An adapter may bring a chat template of its own, and tokens for it.
        has_tokenizer = (self.adapter / "tokenizer_config.json").exists()
        tokenizer = AutoTokenizer.from_pretrained(self.adapter if has_tokenizer else self.base)
        network = AutoModelForCausalLM.from_pretrained(
            self.base, dtype="float32", use_safetensors=True
        )
        if len(tokenizer) > network.get_input_embeddings().num_embeddings:
            network.resize_token_embeddings(len(tokenizer), mean_resizing=False)
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("error", "(?s).*Found (missing|unexpected) adapter keys")
                adapted = PeftModel.from_pretrained(network, self.adapter, torch_device="cpu")
            network = adapted.merge_and_unload()
        except (AttributeError, RuntimeError, UserWarning, ValueError) as error:
            raise UserError(
                f"Could not merge {self.adapter} into {self.base}. Is it an adapter of that model, "
                f"and of a kind that can be merged, such as LoRA?\n{str(error)[:400]}"
            ) from None
        with atomic(self.done.parent) as draft:
            network.save_pretrained(draft)
            tokenizer.save_pretrained(draft)
            write_text(draft / self.done.name, "")
