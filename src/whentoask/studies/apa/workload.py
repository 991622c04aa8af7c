"""Roughly what each job reads and writes, for `whentoask plan` and for time limits."""

from whentoask.planning.jobs import Job
from whentoask.planning.workload import EXCHANGE, Trial, Usage, Workload
from whentoask.studies.apa.settings import ApaSettings, QuestionSet

TRAINING_QUESTIONS = 10_036
TEST_QUESTIONS = {"ambigqa": 2_002, "situatedqa": 1_700}  # the mean of its two; others have 1,000
QUESTION_TOKENS, ANSWER_TOKENS, REWRITE_TOKENS, TEMPLATE_TOKENS = 16, 8, 16, 60
SELECTED = 0.3  # of the training questions. It depends on how many the model knows.


def workload(job: Job, settings: ApaSettings) -> Workload:
    def size(source: QuestionSet, whole: int) -> int:
        return source.questions or (40 if source.file == "demo" else whole)

    def asked(count: float, tokens: float) -> Workload:
        read = count * QUESTION_TOKENS
        usage = Usage(count, read, count * tokens, at_once=settings.questions_per_batch)
        return {"model": usage._replace(sent=read + count * TEMPLATE_TOKENS)}

    train, step = size(settings.train, TRAINING_QUESTIONS), job.step.partition(":")[2]
    if job.stage == "train":
        count = train * (1 if job.labels["method"] == "full_set" else SELECTED)
        learnt = job.values["settings"]["epochs"] * count * (QUESTION_TOKENS + ANSWER_TOKENS)
        return {"model": Usage(learnt=learnt)}
    if step == "rebuild":
        return asked(3 * job.values["pairs"], REWRITE_TOKENS)
    if step == "assess":
        return asked(train, ANSWER_TOKENS)
    if step in ("perceive", "label"):
        return asked(train * (1 if step == "perceive" else SELECTED / 2), REWRITE_TOKENS)
    tests = [settings.tests.get(name.removesuffix("_rebuilt")) for name in job.values["sets"]]
    sizes = [
        size(one, TEST_QUESTIONS.get(one.layout, 1_000)) if one else settings.held_out
        for one in tests
    ]
    count = sum(min(one, job.values["at_most"] or one) for one in sizes)
    replies = {"sample_rep": 11, "self_ask": 2}.get(job.values["baseline"], 1)
    return asked(count * replies, ANSWER_TOKENS)


def trial(settings: ApaSettings) -> Trial:
    return Trial([EXCHANGE[:1]], 150 + settings.max_new_tokens + 2 * settings.max_rewrite_tokens)
