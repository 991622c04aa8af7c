"""The study's jobs: rounds, each listener's experiments, replies, and one job that scores."""

from typing import Any

from whentoask.planning.jobs import Given, Job, Stage
from whentoask.planning.planner import Planner
from whentoask.studies.colorgrid.settings import LITERAL, ColorgridSettings

DATASETS = {"test": "colorgrid", "dev": "colorgrid_dev", "subset": "colorgrid_subset"}


def plan(planner: Planner, settings: ColorgridSettings) -> Job:
    jobs = _Jobs(planner, settings)
    runs = [run for model in settings.models for run in jobs.runs(model)]
    return planner.job("score", "outcomes", "whentoask.environments.grids.score:score", runs=runs)


class _Jobs:
    def __init__(self, planner: Planner, settings: ColorgridSettings) -> None:
        self.planner, self.settings = planner, settings

    def runs(self, model: str) -> list[dict[str, Any]]:
        """Only the literal listener has anything to tune, or any training for seeds to vary."""
        literal, seeds = model == LITERAL, self.planner.config.seeds
        folds = ["dev"] * literal + ["test"] + ["subset"] * self.settings.subset
        arms = [(fold, seed) for fold in folds for seed in (seeds if literal else seeds[:1])]
        heard = [self._listen(model, fold, seed) for fold, seed in arms]
        replies = self._replies(model, heard)
        runs = []
        for (fold, seed), transcripts in zip(arms, heard, strict=True):
            follow_ups = None
            if self.settings.follow_up:
                job = self._step(
                    "follow_up", model, fold, seed, transcripts=transcripts, replies=replies
                )
                follow_ups = job.output("follow_ups.jsonl")
            labels = {"dataset": DATASETS[fold], "model": model, "seed": seed}
            runs.append(labels | {"transcripts": transcripts, "follow_ups": follow_ups})
        return runs

    def rounds(self, name: str, at_most: int | None = None) -> Given:
        folds, planner = self.settings.folds, self.planner
        fold = getattr(folds, "test" if name == "subset" else name)
        if fold.file == "demo":
            archive = planner.demo("whentoask.benchmarks.colorgrid.demo:write").output("games.tar")
        else:
            archive = planner.data(fold.file)
        step, cut = "subset", {}
        if name != "subset":
            step, cut = (
                "fold",
                {"skip": folds.taken_before(name), "take": fold.games, "rounds": at_most},
            )
        job = planner.job(
            "prepare",
            name,
            f"whentoask.benchmarks.colorgrid.games:{step}",
            {"fold": name},
            archive=archive,
            **cut,
        )
        return job.output("rounds.jsonl")

    def _listen(self, model: str, fold: str, seed: int) -> Given:
        if model == LITERAL:
            inputs = {
                "rounds": self.rounds(fold),
                "ask_below": self.settings.literal_listener.ask_below,
            }
        else:
            inputs = {"rounds": self.rounds(fold, self.settings.rounds)}
        return self._step("predict", model, fold, seed, **inputs).output("transcripts.jsonl")

    def _replies(self, model: str, transcripts: list[Given]) -> Given:
        planner, settings = self.planner, self.settings
        source: dict[str, Any]
        if model in settings.replies:
            step, source = (
                "worksheet:by_person",
                {"sheet": planner.own_file(settings.replies[model])},
            )
        elif settings.speaker:
            step, source = "replies:by_model", {"model": planner.seeing_model(settings.speaker)}
        else:
            step, source = "replies:by_rule", {}
        stage: Stage = "predict" if "model" in source else "prepare"
        job = planner.job(
            stage,
            "replies",
            f"whentoask.environments.grids.{step}",
            transcripts=transcripts,
            **source,
        )
        return job.output("replies.jsonl")

    def _step(self, step: str, model: str, fold: str, seed: int, **inputs: Any) -> Job:
        literal = model == LITERAL
        module = "methods.listeners.literal" if literal else "environments.grids.listener"
        return self.planner.job(
            "predict",
            f"{'listen' if step == 'predict' else step}_{fold}",
            f"whentoask.{module}:{step}",
            {"dataset": DATASETS[fold], "model": model, "seed": seed},
            model=self._train(seed).output() if literal else self.planner.seeing_model(model),
            settings=self.settings.samples,
            seed=seed,
            **inputs,
        )

    def _train(self, seed: int) -> Job:
        return self.planner.job(
            "train",
            LITERAL,
            "whentoask.methods.listeners.literal:train",
            {"model": LITERAL, "method": "baseline", "variant": "", "seed": seed},
            rounds=self.rounds("train"),
            seed=seed,
            **self.settings.literal_listener.model_dump(exclude={"ask_below"}),
        )
