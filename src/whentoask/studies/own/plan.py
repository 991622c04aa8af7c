"""The jobs for each of the user's data sets, and one job that scores them all."""

from collections.abc import Iterator
from typing import Any

from whentoask.benchmarks.user_file.reader import read_dataset
from whentoask.core.stored import Labels
from whentoask.planning.jobs import Given, Job, key_of
from whentoask.planning.planner import Planner, job_name
from whentoask.studies.own.methods import PROMPTED, cautions, impossible
from whentoask.studies.own.settings import OwnSettings

TUNING_ITEMS = 200  # of the training split, for Sample-Rep's threshold if there is no dev split


def plan(planner: Planner, settings: OwnSettings) -> Job | None:
    runs: list[dict[str, Any]] = []
    left_out: dict[str, str] = {}
    for name in settings.datasets:
        jobs = _Jobs(planner, settings, name)
        runs += [run for model in settings.models for run in jobs.runs(model)]
        left_out |= {f"needs {name} {method}": what for method, what in jobs.left_out.items()}
    if not runs:
        return None
    return planner.job(
        "score",
        "outcomes",
        "whentoask.environments.items.score:score",
        runs=runs,
        left_out=left_out,
    )


class _Jobs:
    def __init__(self, planner: Planner, settings: OwnSettings, name: str) -> None:
        self.planner, self.settings, self.name = planner, settings, name
        self.source = settings.datasets[name]
        self.dataset = read_dataset(self.source.path, self.source.columns)
        lacking = impossible(self.dataset)
        self.left_out = {one: lacking[one] for one in settings.methods if one in lacking}
        self.methods = [method for method in settings.methods if method not in lacking]
        remarks = [f"Not {method}: it needs {what}." for method, what in self.left_out.items()]
        planner.notices += [f"{name}: {one}" for one in [*remarks, *cautions(self.dataset)]]
        self.digests = {
            split: key_of([item.model_dump() for item in items])
            for split, items in self.dataset.splits.items()
        }
        known = self.dataset.splits["train"] or self.dataset.splits["test"]
        self.ask_rate = sum(item.clarification is not None for item in known) / len(known)

    def runs(self, model: str) -> Iterator[dict[str, Any]]:
        seeds = self.planner.config.seeds
        first: Labels = {"model": model, "method": "direct", "variant": "", "seed": seeds[0]}
        yield from self._baselines(first)
        for method in self.methods:
            if method == "ambig_aware":
                labels = first | {"method": method}
                yield self._run(labels, self._predict(labels, []))
            elif method not in PROMPTED and self.planner.trainable(model):
                for seed in seeds:
                    labels = {**first, "method": method, "seed": seed}
                    yield self._run(labels, self._predict(labels, self._tuned(labels)))

    def _baselines(self, labels: Labels) -> Iterator[dict[str, Any]]:
        """The trivial policies need `direct`, so it always runs. Two others build on it."""
        others: list[str] = [
            method for method in ("sample_rep", "self_ask") if method in self.methods
        ]
        tuning, extra = f"{self.name}_dev", {}
        if "sample_rep" in others and not self.dataset.splits["dev"]:
            tuning = "train.sample"
            extra[tuning] = self._split("train", TUNING_ITEMS)
        job = self._predict(labels, [], others, extra)
        for method in ["direct", *others]:
            chosen_on = job.output(f"{tuning}.jsonl") if method == "sample_rep" else None
            yield self._run(labels | {"method": method}, job, chosen_on)

    def _tuned(self, labels: Labels) -> list[Job]:
        settings, method = self.settings, labels["method"]
        labels = labels | {"source": self.name}
        weight = float(settings.action_weight)
        if method == "sft":
            examples = self._examples(
                "demonstrations", items=self._split("train"), action_weight=weight
            )
        elif method == "apa_fixed":
            examples = self._examples(
                "perceived",
                assessed=self._assess(str(labels["model"])),
                threshold=float(settings.threshold),
                action_weight=weight,
                seed=labels["seed"],
            )
        else:
            start = self._tuned(labels | {"method": "sft"})
            items = self._split("train", settings.later_items)
            step, data = "whentoask.studies.own.game:train", {"items": items}
            if method == "dpo":
                step = "whentoask.training.dpo:train"
                data = {"examples": self._examples("preferences", items=items)}
            training = getattr(settings, str(method))
            return [*start, self.planner.train(labels, step, start, settings=training, **data)]
        step = (
            "whentoask.training.sft:train" if method == "sft" else "whentoask.studies.own.apa:train"
        )
        return [self.planner.train(labels, step, [], settings=settings.sft, examples=examples)]

    def _split(self, split: str, take: int | None = None) -> Given:
        # Known by its items, so saving the file again, or editing another split, reruns nothing.
        file = Given(str(self.source.path), self.digests[split])
        return self.planner.job(
            "prepare",
            f"{self.name}_{split}",
            "whentoask.studies.own.data:split",
            {} if take else {"source": self.name, "split": split},
            file=file,
            columns=Given(self.source.columns),
            name=split,
            take=take,
        ).output("items.jsonl")

    def _examples(self, step: str, **arguments: Any) -> Given:
        job = self.planner.job(
            "prepare", step, f"whentoask.studies.own.examples:{step}", **arguments
        )
        return job.output("examples.jsonl")

    def _assess(self, model: str) -> Given:
        return self.planner.job(
            "predict",
            f"assess_{self.name}",
            "whentoask.studies.own.assessing:assess",
            {"model": model, "step": "assess", "source": self.name},
            model=self.planner.model(model),
            items=self._split("train"),
            max_new_tokens=self.settings.max_new_tokens,
            items_per_batch=self.settings.items_per_batch,
        ).output("assessed.jsonl")

    def _tested(self) -> dict[str, str]:
        dev = {f"{self.name}_dev": "dev"} if self.dataset.splits["dev"] else {}
        return {self.name: "test", **dev}

    def _predict(
        self,
        labels: Labels,
        tuned: list[Job],
        baselines: list[str] | None = None,
        more_sets: dict[str, Given] | None = None,
    ) -> Job:
        sets = {name: self._split(split) for name, split in self._tested().items()}
        return self.planner.job(
            "predict",
            f"{job_name(labels)}_{self.name}",
            "whentoask.studies.own.predict:predict",
            labels | {"source": self.name},
            model=self.planner.model(str(labels["model"]), tuned),
            baselines=baselines,
            sets=sets | (more_sets or {}),
            max_new_tokens=self.settings.max_new_tokens,
            items_per_batch=self.settings.items_per_batch,
            seed=labels["seed"] if baselines else 0,
        )

    def _run(self, labels: Labels, job: Job, tuning: Given | None = None) -> dict[str, Any]:
        sets = {name: job.output(f"{name}.jsonl") for name in self._tested()}
        return {**labels, "sets": sets, "tuning": tuning, "ask_rate": self.ask_rate}
