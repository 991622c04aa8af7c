"""The study's jobs: folds, SFT, four ways on from it, every game, and one job that scores."""

from collections.abc import Iterator
from typing import Any

from whentoask.core import stored
from whentoask.core.errors import UserError
from whentoask.environments.reference_game.rules import Stakes
from whentoask.planning.jobs import Given, Job
from whentoask.planning.planner import Planner, job_name
from whentoask.studies.bace.settings import BACE_ABLATIONS, CRITIC_DECIDES, PROMPTED, BaceSettings

DATASETS = {"test": "simmc", "dev": "simmc_dev"}
SCENES = "simmc/simmc2_scene_jsons_dstc10_public.zip"
CATALOGUES = ("fashion_prefab_metadata_all.json", "furniture_prefab_metadata_all.json")


class Arm(stored.Arm):
    stakes: Stakes


def plan(planner: Planner, settings: BaceSettings) -> Job:
    jobs = _Jobs(planner, settings)
    runs: dict[tuple[str, str], list] = {}
    for arm in jobs.arms():
        on_dev = arm.method in settings.methods_on_dev and not arm.variant
        game = arm.variant if arm.variant in jobs.games else ""
        for fold in ["dev"] * on_dev + ["test"]:
            run = arm.labels | {"transcripts": jobs.evaluation(arm, fold)}
            runs.setdefault((fold, game), []).append(run)
    if not runs:
        raise UserError("studies.bace: an endpoint cannot be trained. Add a prompting baseline.")
    contests = [jobs.contest(fold, game) | {"runs": found} for (fold, game), found in runs.items()]
    return planner.job(
        "score", "outcomes", "whentoask.environments.reference_game.score:score", contests=contests
    )


def game_name(stakes: Stakes) -> str:
    return f"noise_{stakes.noise:g}_cost_{stakes.question_cost:g}"


class _Jobs:
    def __init__(self, planner: Planner, settings: BaceSettings) -> None:
        self.planner, self.settings = planner, settings
        main, variants = settings.game, settings.variants
        self.games = {"": main}
        for noise in (main.noise, variants.noise) if variants else ():
            for cost in (main.question_cost, *variants.question_costs) if variants else ():
                stakes = main.model_copy(update={"noise": noise, "question_cost": cost})
                if stakes != main:
                    self.games[game_name(stakes)] = stakes

    def arms(self) -> Iterator[Arm]:
        settings, seeds = self.settings, self.planner.config.seeds
        ablations = {
            "bace": [name for name in settings.ablations if name in BACE_ABLATIONS],
            "archer": [name for name in settings.ablations if name == CRITIC_DECIDES],
        }
        for model in settings.models:
            for method in filter(lambda method: self._can_run(model, method), settings.methods):
                varied = settings.variants and method in settings.variants.methods
                variants = [*(self.games if varied else [""]), *ablations.get(method, ())]
                for seed in seeds[:1] if method in PROMPTED else seeds:  # decoding is greedy
                    for name in variants:
                        stakes = self.games.get(name, settings.game)
                        yield Arm(
                            model=model, method=method, variant=name, seed=seed, stakes=stakes
                        )

    def contest(self, fold: str, game: str) -> dict[str, Any]:
        """A fold under some stakes, with what can be achieved there."""
        episodes, stakes, job = self.fold(fold), self.games[game], self.planner.job
        depths = job(
            "prepare",
            f"depths_{fold}",
            "whentoask.environments.reference_game.references:count_depths",
            episodes=episodes,
        )
        solved = job(
            "prepare",
            f"references_{fold}",
            "whentoask.environments.reference_game.references:play_all",
            episodes=episodes,
            stakes=stakes,
        )
        return {
            "dataset": DATASETS[fold],
            "game": game,
            "stakes": stakes,
            "episodes": episodes,
            "depths": depths.output("depths.jsonl"),
            "references": solved.output("references.jsonl"),
        }

    def fold(self, name: str) -> Given:
        fold, planner = getattr(self.settings.folds, name), self.planner
        if fold.file == "demo":
            output = planner.demo("whentoask.benchmarks.simmc.demo:write").output
            files = [output(file) for file in ("dialogues.json", "scenes.zip", *CATALOGUES)]
        else:
            names = [fold.file, SCENES, *(f"simmc/{file}" for file in CATALOGUES)]
            files = [planner.data(file) for file in names]
        return planner.job(
            "prepare",
            name,
            "whentoask.benchmarks.simmc.folds:fold",
            dialogues=files[0],
            scenes=files[1],
            catalogues=files[2:],
            skip=self.settings.folds.taken_before(name),
            take=fold.scenes,
        ).output("episodes.jsonl")

    def training_episodes(self) -> Given:
        return self.planner.job(
            "prepare",
            "balanced",
            "whentoask.benchmarks.simmc.folds:balance",
            episodes=self.fold("train"),
            per_depth=self.settings.episodes_per_depth,
        ).output("episodes.jsonl")

    def sft(self, arm: Arm) -> Job:
        """The same model for every game: the gold questions depend on neither cost nor noise."""
        arm = arm.but(method="sft", variant="")
        examples = self._imitation("demonstrations")
        return self._train(arm, "whentoask.training.sft:train", [], examples=examples)

    def after_sft(self, arm: Arm) -> Job:
        settings, start = self.settings, [self.sft(arm)]
        if arm.method == "dpo":
            pairs = self._imitation("preferences", at_most=settings.later_episodes)
            return self._train(arm, "whentoask.training.dpo:train", start, examples=pairs)
        game = {
            "episodes": self.training_episodes(),
            "at_most": settings.later_episodes,
            "stakes": arm.stakes,
            "view": settings.view,
        }
        home = "environments.reference_game" if arm.method == "grpo" else "methods.critics"
        backbone = {} if arm.method == "grpo" else self._backbone(arm)
        return self._train(
            arm,
            f"whentoask.{home}.{arm.method}:train",
            start,
            **game,
            **backbone,
        )

    def evaluation(self, arm: Arm, fold: str) -> Given:
        settings = self.settings
        tuned = [] if arm.method in PROMPTED else [self.sft(arm)]
        if tuned and arm.method != "sft":
            trained = arm.but(variant="") if arm.variant == CRITIC_DECIDES else arm
            tuned.append(self.after_sft(trained))
        speaker = self.planner.model(arm.model, tuned)
        if arm.method == "bace" or arm.variant == CRITIC_DECIDES:
            step, player = "methods.critics.chooser", self._backbone(arm) | {"seed": arm.seed}
            player["model"] = self.planner.model(arm.model, tuned[:1])
            player["actor"] = None if arm.method == "bace" else speaker
            player["critic"] = tuned[1].output()
        else:
            tokens = settings.max_new_tokens + settings.reasoning_tokens * (arm.method == "procot")
            step, player = (
                "environments.reference_game.speakers",
                {"model": speaker, "max_new_tokens": tokens},
            )
            player["baseline"] = None if tuned else arm.method
        return self.planner.job(
            "predict",
            f"{job_name(arm.labels)}_{fold}",
            f"whentoask.{step}:predict",
            arm.labels | {"dataset": DATASETS[fold]},
            episodes=self.fold(fold),
            rules=arm.stakes.rules,
            view=settings.view,
            episodes_per_batch=settings.episodes_per_batch,
            **player,
        ).output("transcripts.jsonl")

    def _can_run(self, model: str, method: str) -> bool:
        if method == "ask_if_unsure":  # it scores the candidates, which needs a tokenizer
            return "folder" in self.planner.model(model)
        return method in PROMPTED or self.planner.trainable(model)

    def _backbone(self, arm: Arm) -> dict[str, Any]:
        proposals, frozen = self.settings.proposals, self.planner.model(arm.model, [self.sft(arm)])
        cache = self.planner.cache(
            "states",
            "whentoask.methods.critics.backbone:Backbone",
            model=frozen,
            proposals=proposals,
            seed=arm.seed,
        )
        return {"proposals": proposals, "cache": cache}

    def _imitation(self, step: str, **arguments: int | None) -> Given:
        return self.planner.job(
            "prepare",
            step,
            f"whentoask.environments.reference_game.imitation:{step}",
            episodes=self.training_episodes(),
            rules=self.settings.game.rules,
            view=self.settings.view,
            **arguments,
        ).output("examples.jsonl")

    def _train(self, arm: Arm, step: str, start: list[Job], **data: Any) -> Job:
        training = getattr(self.settings, arm.method)
        ablated = training.model_copy(update=BACE_ABLATIONS.get(arm.variant))
        return self.planner.train(arm.labels, step, start, settings=ablated, **data)
