"""The study's jobs: the four stages, the baselines and ablations, and one job that scores."""

from collections.abc import Iterator
from typing import Any

from whentoask.benchmarks.open_qa.records import HELD_OUT
from whentoask.core import stored
from whentoask.planning.jobs import Given, Job
from whentoask.planning.planner import Planner, job_name
from whentoask.studies.apa.settings import PROMPTED, SOURCES, SWEPT, ApaSettings, QuestionSet

REBUILT_QUESTIONS = 1000  # half of them ambiguous


class Arm(stored.Arm):
    threshold: float


def plan(planner: Planner, settings: ApaSettings) -> Job:
    jobs = _Jobs(planner, settings)
    runs = [arm.labels | {"sets": jobs.evaluation(arm)} for arm in jobs.arms()]
    return planner.job("score", "outcomes", "whentoask.benchmarks.open_qa.score:score", runs=runs)


class _Jobs:
    def __init__(self, planner: Planner, settings: ApaSettings) -> None:
        self.planner, self.settings = planner, settings
        self.held_out = self._sample(HELD_OUT, settings.train, take=settings.held_out)
        self.train = self._sample(
            "train", settings.train, settings.train.questions, settings.held_out
        )
        self.tests = {name: self._test(name, one) for name, one in settings.tests.items() if one}

    def arms(self) -> Iterator[Arm]:
        settings, seeds = self.settings, self.planner.config.seeds
        for model in settings.models:
            # MCR and the trivial policies need the untrained model, so `direct` always runs.
            for method in dict.fromkeys(["direct", *settings.methods]):
                first = Arm(
                    model=model,
                    method=method,
                    variant="",
                    seed=seeds[0],
                    threshold=settings.threshold,
                )
                if method in PROMPTED:
                    yield first
                elif self.planner.trainable(model):
                    for main in (first.but(seed=seed) for seed in seeds):
                        yield from (main, *self._ablations(main))

    def evaluation(self, arm: Arm) -> dict[str, Given]:
        """The transcripts, by data set."""
        settings, ablations = self.settings, self.settings.ablations
        chosen = ablations.tests if arm.variant and ablations else self.tests
        groups = {"test": dict(self.tests[name] for name in chosen if name in self.tests)}
        # `direct` is the baseline there too, and Sample-Rep's threshold is chosen there.
        if arm.method in ("direct", "sample_rep", *settings.methods_on_dev) and not arm.variant:
            groups["dev"] = {HELD_OUT: self.held_out}
        sampled = arm.method == "sample_rep"
        transcripts: dict[str, Given] = {}
        for fold, sets in groups.items():
            job = self.planner.job(
                "predict",
                f"{job_name(arm.labels)}_{fold}",
                "whentoask.studies.apa.answering:predict",
                arm.labels,
                model=self.planner.model(arm.model, self.tuned(arm)),
                baseline=arm.method if arm.method in PROMPTED else None,
                sets=sets,
                at_most=settings.sample_rep_questions if sampled else None,
                max_new_tokens=settings.max_new_tokens,
                questions_per_batch=settings.questions_per_batch,
                seed=arm.seed if sampled else 0,
            )
            transcripts |= {name: job.output(f"{name}.jsonl") for name in sets}
        return transcripts

    def tuned(self, arm: Arm) -> list[Job]:
        settings = self.settings
        if arm.method in PROMPTED:
            return []
        if arm.method == "apa_dpo":
            start = self.tuned(arm.but(method="apa_gen"))
            return [*start, self._train(arm, "dpo", settings.dpo, start)]
        epochs = settings.full_set_epochs if arm.method == "full_set" else None
        training = settings.sft.model_copy(update={"epochs": epochs or settings.sft.epochs})
        return [self._train(arm, "sft", training, [])]

    def _ablations(self, main: Arm) -> Iterator[Arm]:
        ablations = self.settings.ablations
        if not ablations or main.model not in (ablations.models or self.settings.models):
            return
        if main.method == "apa_fixed":  # they have its stock requests, but select otherwise
            yield from (main.but(variant=rule) for rule in ablations.selections)
        for threshold in ablations.thresholds if main.method in SWEPT else ():
            if threshold != main.threshold:
                yield main.but(variant=f"threshold_{threshold:g}", threshold=threshold)

    def _examples(self, arm: Arm) -> Given:
        settings = self.settings
        assessed = self._stage(
            "assess",
            arm,
            "transcripts",
            questions=self.train,
            max_new_tokens=settings.max_new_tokens,
        )
        rewriting = {"assessed": assessed, "max_new_tokens": settings.max_rewrite_tokens}
        stages: dict[str, Any] = {"perceived": None, "threshold": None, "requests": None}
        if arm.method != "full_set":
            stages["perceived"] = self._stage("perceive", arm, "perceptions", **rewriting)
            stages["threshold"] = arm.threshold
        if arm.method in ("apa_gen", "apa_dpo"):
            chosen = {name: stages[name] for name in ("perceived", "threshold")}
            stages["requests"] = self._stage("label", arm, "requests", **rewriting, **chosen)
        step = "preferences" if arm.method == "apa_dpo" else "demonstrations"
        if step == "demonstrations":
            by_method = "apa" if arm.method.startswith("apa_") else arm.method
            stages["rule"] = arm.variant if arm.variant.endswith("_gain") else by_method
        return self.planner.job(
            "prepare",
            f"{job_name(arm.labels)}_{step}",
            f"whentoask.methods.apa.selection:{step}",
            arm.labels,
            assessed=assessed,
            seed=arm.seed,
            **stages,
        ).output("examples.jsonl")

    def _stage(self, step: str, arm: Arm, output: str, **arguments: Any) -> Given:
        return self.planner.job(
            "predict",
            step,
            f"whentoask.methods.apa.stages:{step}",
            {"model": arm.model, "step": step},
            model=self.planner.model(arm.model),
            questions_per_batch=self.settings.questions_per_batch,
            **arguments,
        ).output(f"{output}.jsonl")

    def _train(self, arm: Arm, trainer: str, settings: Any, start: list[Job]) -> Job:
        step, examples = f"whentoask.training.{trainer}:train", self._examples(arm)
        return self.planner.train(arm.labels, step, start, examples=examples, settings=settings)

    def _test(self, name: str, source: QuestionSet) -> tuple[str, Given]:
        """Its name in the outcomes, and its questions."""
        if source.layout not in SOURCES:
            return name, self._sample(name, source, source.questions)
        assert self.settings.rewriter
        name += "_rebuilt"  # so that it can never stand beside the published scores
        return name, self.planner.job(
            "predict",
            name,
            "whentoask.benchmarks.open_qa.rewrites:rebuild",
            {"dataset": name, "step": "rebuild"},
            model=self.planner.model(self.settings.rewriter),
            questions=self._sample(source.layout, source, None),
            pairs=((source.questions or REBUILT_QUESTIONS) + 1) // 2,
        ).output("questions.jsonl")

    def _sample(self, name: str, source: QuestionSet, take: int | None, skip: int = 0) -> Given:
        if source.path:
            file = self.planner.own_file(source.path)
        elif source.file == "demo":
            made = self.planner.demo("whentoask.benchmarks.open_qa.demo:write")
            file = made.output(
                "train.json" if source is self.settings.train else f"{source.layout}.json"
            )
        else:
            file = self.planner.data(str(source.file))
        return self.planner.job(
            "prepare",
            name,
            "whentoask.benchmarks.open_qa.samples:sample",
            {"dataset": name},
            file=file,
            layout=source.layout,
            skip=skip,
            take=take,
        ).output("questions.jsonl")
