"""The study's jobs: folds, training, the two-step protocol, and one job that scores them all."""

from collections.abc import Iterator
from typing import Any

from whentoask.core.errors import UserError
from whentoask.core.stored import Labels
from whentoask.planning.jobs import Given, Job
from whentoask.planning.planner import Planner, job_name
from whentoask.studies.pacific.settings import PacificSettings

DATASETS = {"test": "pacific", "dev": "pacific_dev"}


def plan(planner: Planner, settings: PacificSettings) -> Job:
    jobs = _Jobs(planner, settings)
    runs = []
    for labels, tuned in jobs.policies():
        on_dev = labels["method"] in settings.methods_on_dev and not labels["variant"]
        runs += [jobs.evaluation(labels, tuned, fold) for fold in ["dev"] * on_dev + ["test"]]
    if not runs:
        raise UserError("studies.pacific: an endpoint cannot be trained. Add `base` to `methods`.")
    return planner.job(
        "score",
        "outcomes",
        "whentoask.benchmarks.pacific.score:score",
        runs=runs,
        train=jobs.fold("train"),
        calibrate=settings.calibrate,
    )


def variant(added_turns: int, rate: float) -> str:
    return f"turns_{added_turns}_rate_{rate:g}" if added_turns else "turns_0"


class _Jobs:
    def __init__(self, planner: Planner, settings: PacificSettings) -> None:
        self.planner, self.settings = planner, settings

    def policies(self) -> Iterator[tuple[Labels, list[Job]]]:
        """Each model to evaluate, with the training jobs that lead to it."""
        methods, seeds = self.settings.methods, self.planner.config.seeds
        for model in self.settings.models:
            if "base" in methods:  # decoding is greedy, so one seed says it all
                yield {"model": model, "method": "base", "variant": "", "seed": seeds[0]}, []
            for seed in seeds if self.planner.trainable(model) else ():
                labels: Labels = {"model": model, "method": "sft", "variant": "", "seed": seed}
                sft = self.sft(labels, self.fold("train"))
                if "sft" in methods:
                    yield labels, [sft]
                for method, train in (("dpo", self.dpo), ("grpo", self.grpo)):
                    if method in methods:
                        later = labels | {"method": method}
                        yield later, [sft, train(later, sft)]
                for name, dialogues in self.sweep_points().items():
                    swept = labels | {"variant": name}
                    yield swept, [self.sft(swept, dialogues)]

    def fold(self, name: str, at_most: int | None = None) -> Given:
        fold, skip = getattr(self.settings.folds, name), self.settings.folds.taken_before(name)
        take = min(filter(None, [fold.dialogues, at_most]), default=None)
        if fold.file == "demo":
            file = self.planner.demo("whentoask.benchmarks.pacific.demo:write").output("demo.json")
        else:
            file = self.planner.data(fold.file)
        job = self.planner.job(
            "prepare",
            name,
            "whentoask.benchmarks.pacific.data:fold",
            file=file,
            skip=skip,
            take=take,
        )
        return job.output("dialogues.jsonl")

    def sweep_points(self) -> dict[str, Given]:
        """The training dialogues of each point. One that both sweeps have is trained once."""
        sweeps = self.settings.sweeps
        if not sweeps or "sft" not in self.settings.methods:
            return {}
        plain = self.fold("train", sweeps.dialogues)
        points = {variant(0, 0): plain}
        grid = [(turns, sweeps.rate_of_added_turns) for turns in sweeps.added_turns]
        for turns, rate in grid + [(sweeps.turns_at_rates, rate) for rate in sweeps.rates]:
            points[variant(turns, rate)] = self.planner.job(
                "predict" if sweeps.generator else "prepare",
                variant(turns, rate),
                "whentoask.benchmarks.pacific.augment:augment",
                dialogues=plain,
                generator=sweeps.generator and self.planner.model(sweeps.generator),
                added_turns=turns,
                rate=rate,
            ).output("dialogues.jsonl")
        return points

    def sft(self, labels: Labels, dialogues: Given) -> Job:
        examples = self.planner.job(
            "prepare",
            "demonstrations",
            "whentoask.studies.pacific.examples:demonstrations",
            dialogues=dialogues,
            action_weight=float(self.settings.action_weight),
            ask_weight=float(self.settings.ask_weight),
        ).output("examples.jsonl")
        return self._train(labels, "whentoask.training.sft:train", [], examples=examples)

    def dpo(self, labels: Labels, sft: Job) -> Job:
        examples = self.planner.job(
            "prepare",
            "preferences",
            "whentoask.studies.pacific.examples:preferences",
            dialogues=self.fold("train", self.settings.dpo_dialogues),
            clear_per_ambiguous=self.settings.clear_per_ambiguous,
        ).output("examples.jsonl")
        return self._train(labels, "whentoask.training.dpo:train", [sft], examples=examples)

    def grpo(self, labels: Labels, sft: Job) -> Job:
        dialogues = self.fold("train", self.settings.grpo_dialogues)
        return self._train(
            labels, "whentoask.studies.pacific.game:train", [sft], dialogues=dialogues
        )

    def evaluation(self, labels: Labels, tuned: list[Job], fold: str) -> dict[str, Any]:
        settings, planner = self.settings, self.planner
        labels = labels | {"dataset": DATASETS[fold]}
        main = not labels["variant"]
        both_actions = main and labels["method"] == "sft"
        transcripts = planner.job(
            "predict",
            f"{job_name(labels)}_{fold}",
            "whentoask.studies.pacific.predict:predict",
            labels,
            model=planner.model(str(labels["model"]), tuned),
            user=settings.user and planner.model(settings.user),
            dialogues=self.fold(fold),
            max_new_tokens=settings.max_new_tokens,
            dialogues_per_batch=settings.dialogues_per_batch,
            control=main and labels["method"] in ("base", "sft"),
            both_actions=both_actions,
        ).output("transcripts.jsonl")
        judgements = None
        if settings.judge:
            judgements = planner.job(
                "predict",
                f"judge_{job_name(labels)}_{fold}",
                "whentoask.benchmarks.pacific.judge:judge",
                model=planner.model(settings.judge),
                transcripts=transcripts,
            ).output("judgements.jsonl")
        files = {"transcripts": transcripts, "judgements": judgements}
        return {**labels, **files, "both_actions": both_actions}

    def _train(self, labels: Labels, step: str, start: list[Job], **data: Given) -> Job:
        training = getattr(self.settings, str(labels["method"]))
        return self.planner.train(labels, step, start, settings=training, **data)
