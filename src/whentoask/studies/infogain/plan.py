"""The study's jobs: contexts, training, held-out gains, episodes, and one job that scores."""

from collections.abc import Iterator
from typing import Any

from whentoask.core.errors import UserError
from whentoask.core.stored import Labels
from whentoask.environments.clarifier.records import PROBES
from whentoask.environments.taubench.domains import TABLES
from whentoask.planning.jobs import Given, Job
from whentoask.planning.planner import Planner, job_name
from whentoask.studies.infogain.settings import TRAINED, WITHOUT_CLARIFIER, InfogainSettings


def plan(planner: Planner, settings: InfogainSettings) -> Job:
    jobs = _Jobs(planner, settings)
    probed = [jobs.probed(model) for model in settings.models if "folder" in planner.model(model)]
    played = [
        run for model in settings.models for arm in jobs.arms(model) for run in jobs.played(arm)
    ]
    if not (probed or played):
        raise UserError(
            "studies.infogain: an endpoint cannot be scored, and no episode is to be played."
        )
    tasks = None
    if played:
        survey = planner.job(
            "prepare",
            "tasks",
            "whentoask.environments.clarifier.worlds:survey",
            {"step": "survey"},
            worlds=jobs.worlds(),
        )
        tasks = survey.output("tasks.jsonl")
    return planner.job(
        "score",
        "outcomes",
        "whentoask.environments.clarifier.score:score",
        probed=probed,
        played=played,
        tasks=tasks,
    )


class _Jobs:
    def __init__(self, planner: Planner, settings: InfogainSettings) -> None:
        self.planner, self.settings = planner, settings

    def arms(self, model: str) -> Iterator[Labels]:
        seeds, trainable = self.planner.config.seeds, self.planner.trainable(model)
        for method in self.settings.methods:
            taught = method == "untrained" and self.settings.lessons and trainable
            for seed in seeds if method in TRAINED or taught else seeds[:1]:
                if trainable or method not in TRAINED:
                    yield {"model": model, "method": method, "variant": "", "seed": seed}

    def clarifier(self, arm: Labels) -> dict[str, Any]:
        settings, model, method = self.settings, str(arm["model"]), arm["method"]
        tuned = []
        if settings.lessons and self.planner.trainable(model):
            lessons = self.planner.job(
                "prepare",
                "lessons",
                "whentoask.methods.clarifiers.lessons:write",
                contexts=self.contexts("train"),
                count=settings.lessons,
            ).output("examples.jsonl")
            step = "whentoask.training.sft:train"
            tuned.append(
                self.planner.train(
                    arm | {"method": "sft"}, step, [], examples=lessons, settings=settings.sft
                )
            )
        if method in TRAINED:
            judged = method == "llm_judge"
            helpers = {
                "scorer": None if judged else self._helper(settings.scorer),
                "strict_user": None if judged else self._helper(settings.strict_user),
                "judge": self._helper(settings.judge) if judged else None,
            }
            data = {"method": method, "contexts": self.contexts("train"), "settings": settings.dapo}
            tuned.append(
                self.planner.train(
                    arm, "whentoask.methods.clarifiers.dapo:train", tuned, **data, **helpers
                )
            )
        return self.planner.model(model, tuned)

    def probed(self, model: str) -> dict[str, Any]:
        """Every clarifier of this model, and the probes, under the model as it came."""
        settings, contexts, job = self.settings, self.contexts("held_out"), self.planner.job
        arms, files = {}, {}
        for arm in (arm for arm in self.arms(model) if arm["method"] not in WITHOUT_CLARIFIER):
            name = f"{arm['method']} {arm['seed']}"
            arms[name], files[name] = (
                arm,
                job(
                    "predict",
                    f"{job_name(arm)}_asks",
                    "whentoask.environments.clarifier.probes:ask",
                    arm,
                    model=self.clarifier(arm),
                    strict_user=self._helper(settings.strict_user),
                    contexts=contexts,
                    samples=settings.samples,
                    max_new_tokens=settings.dapo.max_new_tokens,
                    temperature=settings.dapo.temperature,
                    seed=arm["seed"],
                ).output("asked.jsonl"),
            )
        probes = job(
            "prepare", "probes", "whentoask.environments.clarifier.probes:probe", contexts=contexts
        )
        for name in PROBES:
            arms[name] = {
                "model": model,
                "method": name,
                "variant": "",
                "seed": self.planner.config.seeds[0],
            }
            files[name] = probes.output(f"{name}.jsonl")
        scorer = self.planner.model(model)
        gains = job(
            "predict",
            "gains",
            "whentoask.environments.clarifier.probes:measure",
            {"model": model},
            scorer=scorer,
            contexts=contexts,
            arms=files,
        )
        return {"contexts": contexts, "gains": gains.output("gains.jsonl"), "arms": arms}

    def played(self, arm: Labels) -> Iterator[dict[str, Any]]:
        episodes, method = self.settings.episodes, str(arm["method"])
        if not episodes or not self.worlds() or method not in (episodes.methods or [method]):
            return
        clarifier = None if method in WITHOUT_CLARIFIER else self.clarifier(arm)
        main = episodes.agents[0]
        changes: dict[str, dict[str, Any]] = {"": {}}
        if method in ("no_clarifier", "untrained", "infogain"):
            changes |= {f"agent_{name}": {"agent": name} for name in episodes.agents[1:]}
        agents = list(changes)
        if method == "untrained":
            others = episodes.other_clarifiers
            changes |= {
                f"clarifier_{name}": {"clarifier": self.planner.model(name)} for name in others
            }
        if method == "infogain":
            changes |= {f"budget_{budget}": {"budget": budget} for budget in episodes.budgets}
        files = {}
        for variant, change in changes.items():
            options: dict[str, Any] = {"agent": main, "clarifier": clarifier} | change
            files[variant] = self._episodes(arm | {"variant": variant}, self.worlds(), **options)
            yield arm | {"variant": variant, "episodes": [files[variant]]}
        if len(agents) > 1:
            yield arm | {"variant": "all_agents", "episodes": [files[name] for name in agents]}

    def contexts(self, fold: str) -> Given:
        """Those held out are always the logged ones, and none of their tasks is trained on."""
        chosen, episodes = self.settings.contexts, self.settings.episodes
        file = held_out = self._file("infogain/val.parquet")
        if fold == "train" and chosen.source == "collected" and episodes:
            world = self._world("retail", "train", chosen.collected_tasks)
            labels: Labels = {"method": "collect", "variant": ""}
            file = self._episodes(labels, [world], episodes.agents[0], None, trials=1)
        elif fold == "train":
            file = self._file("infogain/train.parquet")
        return self.planner.job(
            "prepare",
            fold,
            "whentoask.benchmarks.taubench.contexts:fold",
            file=file,
            apart_from=held_out if fold == "train" else None,
            take=getattr(chosen, fold),
            characters=chosen.characters,
            longest_goal=chosen.longest_goal,
        ).output("contexts.jsonl")

    def worlds(self) -> list[dict[str, Any]]:
        tasks = self.settings.episodes.tasks if self.settings.episodes else {}
        return [self._world(domain, "test", take) for domain, take in tasks.items() if take != 0]

    def _episodes(
        self,
        labels: Labels,
        worlds: list[dict[str, Any]],
        agent: str,
        clarifier: dict[str, Any] | None,
        trials: int | None = None,
        **play: int,
    ) -> Given:
        settings, episodes = self.settings, self.settings.episodes
        assert episodes
        return self.planner.job(
            "predict",
            f"{job_name(labels)}_episodes",
            "whentoask.environments.clarifier.episodes:play_all",
            labels,
            agent=self.planner.model(agent),
            user=self.planner.model(episodes.user),
            clarifier=clarifier,
            clarifier_tokens=clarifier and settings.dapo.max_new_tokens,
            clarifier_temperature=clarifier and settings.dapo.temperature,
            characters=clarifier and settings.contexts.characters,
            full_intent=labels["method"] == "full_intent",
            worlds=worlds,
            trials=trials or episodes.trials,
            play=episodes.play.model_copy(update=play),
        ).output("episodes.jsonl")

    def _world(self, domain: str, split: str, take: int | None) -> dict[str, Any]:
        def file(name: str) -> Given:
            return self._file(f"taubench/{domain}/{name}")

        return {
            "domain": domain,
            "tables": {table: file(f"{table}.json") for table in TABLES[domain]},
            "policy": file("wiki.md"),
            "tools": file("tools.tar"),
            "tasks": file(f"tasks_{split}.py"),
            "take": take,
        }

    def _file(self, name: str) -> Given:
        if self.settings.contexts.source != "demo":
            return self.planner.data(name)
        if "airline" in name:
            raise UserError("studies.infogain: the demo data has only a retail domain.")
        converted = name.replace(".tar", ".json").replace(".py", ".json")
        return self.planner.demo("whentoask.benchmarks.taubench.demo:write").output(converted)

    def _helper(self, name: str | None) -> dict[str, Any] | None:
        return self.planner.model(name) if name else None
