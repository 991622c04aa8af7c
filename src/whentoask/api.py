"""The Python interface, which the commands use too. docs/python.md is its reference."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import pandas as pd

from whentoask.core.errors import UserError, install, unknown
from whentoask.core.files import read_records
from whentoask.data.examples import Demonstration, Preference
from whentoask.environments.playable import GymEnvironment
from whentoask.models.interface import Chat, say
from whentoask.standalone.named import Catalogue, NamedBenchmark, Wanted
from whentoask.standalone.scoring import ScoredSplit

if TYPE_CHECKING:
    from datasets import Dataset

    from whentoask.report.loaded import Results

Place = str | os.PathLike[str]
Split = Literal["train", "dev", "test"]
Predictions: TypeAlias = Place | pd.DataFrame | Iterable[Mapping[str, Any]]
FORMATS = ("sft", "dpo", "grpo")


def items(
    benchmark: Wanted,
    split: Split = "test",
    *,
    after: Predictions | None = None,
    data: Place | None = None,
    scale: str | None = None,
    config: Place | Sequence[Place] = (),
) -> pd.DataFrame:
    """Return a split's items, with labels unless it is `test`.

    With the first turns that came `after` them, return the prompts of the second step instead.
    """
    chosen = ScoredSplit(_catalogue(data, scale, config).named(benchmark), split)
    rows = chosen.items() if after is None else chosen.second_items(_rows_of(after))
    # A dialogue's items share their messages, and a caller may change the ones that it gets.
    rows = json.loads(json.dumps(rows))
    return pd.DataFrame(rows, columns=list(rows[0]) if rows else ["id", "messages"])


def dataset(
    benchmark: Wanted,
    format: Literal["sft", "dpo", "grpo"] = "sft",
    *,
    split: Split = "train",
    data: Place | None = None,
    scale: str | None = None,
    config: Place | Sequence[Place] = (),
) -> "Dataset":
    """Return training data in TRL's conversational columns."""
    if format not in FORMATS:
        raise UserError(unknown("format", format, FORMATS))
    if split == "test" and format != "grpo":
        raise UserError("The test split gives no labels. Take `train` or `dev`.")
    try:
        from datasets import Dataset
    except ImportError:
        raise UserError(f"This needs the package `datasets`. {install('train')}") from None
    named = _catalogue(data, scale, config).named(benchmark)
    return Dataset.from_list(list(_training_rows(named, format, split)))


def environment(
    benchmark: Wanted,
    split: Split = "train",
    *,
    data: Place | None = None,
    scale: str | None = None,
    config: Place | Sequence[Place] = (),
) -> GymEnvironment:
    """Return a split's episodes, with the reward on which our GRPO trains."""
    named = _catalogue(data, scale, config).named(benchmark)
    return GymEnvironment(named.playable.environment, named.starts(split))


def score(
    predictions: Predictions,
    benchmark: Wanted,
    *,
    split: Split = "test",
    answers: Predictions | None = None,
    partial: bool = False,
    name: str | None = None,
    model: str = "yours",
    baselines: Place | Sequence[Place] = (),
    to: Place | None = None,
    force: bool = False,
    data: Place | None = None,
    scale: str | None = None,
    config: Place | Sequence[Place] = (),
) -> "Results":
    """Score predictions, beside the trivial policies and our baselines on the same items.

    `name` is the method's. By default it is that of the file of predictions, or else "yours".
    """
    from whentoask.standalone.delivery import Delivery, score_predictions

    catalogue = _catalogue(data, scale, config)
    first, second = _rows_of(predictions), None if answers is None else _rows_of(answers)
    named = catalogue.named(benchmark)
    files = [source for source in (first, second) if isinstance(source, Path)]
    delivery = Delivery(_path(to), force, catalogue, [named], _paths(baselines), files)
    if name is None:
        stem = first.name.removesuffix(".gz") if isinstance(first, Path) else "yours"
        name = stem.rpartition(".")[0] or stem
    chosen = ScoredSplit(named, split)
    return score_predictions(chosen, chosen.read(first, partial, second), model, name, delivery)


def evaluate(
    model: Place | Callable[[Chat], str],
    benchmarks: Wanted | Sequence[Wanted] = ("pacific", "ambigqa", "iglu", "simmc"),
    *,
    limit: int | None = None,
    url: str | None = None,
    key_variable: str | None = None,
    concurrency: int | None = None,
    reply_tokens: int | None = None,
    reasoning_tokens: int | None = None,
    plain: bool = False,
    methods: str | Sequence[str] = (),
    name: str | None = None,
    baselines: Place | Sequence[Place] = (),
    to: Place | None = None,
    force: bool = False,
    data: Place | None = None,
    scale: str | None = None,
    config: Place | Sequence[Place] = (),
) -> "Results":
    """Test a model on benchmarks, beside the trivial policies and our baselines.

    The model is a folder, a name on the Hub, the name by which the server at `url` knows it, or a
    function from a chat to a reply. With `to`, an interrupted call goes on where it stopped.
    """
    from whentoask.standalone.delivery import Delivery, Entrant, evaluate_model

    limit, reply_tokens = _count("limit", limit), _count("reply_tokens", reply_tokens)
    catalogue = _catalogue(data, scale, config)
    if not (wanted := names_in(benchmarks)):
        raise UserError("Name at least one benchmark.")
    named = list(map(catalogue.named, wanted))
    delivery = Delivery(_path(to), force, catalogue, named, _paths(baselines))
    given = {"url": url, "key_variable": key_variable, "concurrency": concurrency}
    given["reasoning_tokens"] = reasoning_tokens
    endpoint = {key: value for key, value in given.items() if value is not None}
    entrant = Entrant(model, name, endpoint, plain, reply_tokens)
    return evaluate_model(entrant, catalogue, named, names_in(methods), limit, delivery)


def _training_rows(named: NamedBenchmark, format: str, split: str) -> Iterator[dict[str, Any]]:
    benchmark, data = named.playable, named.split(split)
    if format == "sft":
        for one in read_records(named.made(benchmark.demonstrations_of(data).file), Demonstration):
            yield {"prompt": one.chat, "completion": [say("assistant", one.reply)]}
    elif format == "dpo":
        for pair in read_records(named.made(benchmark.preferences_of(data).file), Preference):
            chosen, rejected = ([say("assistant", text)] for text in (pair.chosen, pair.rejected))
            yield {"prompt": pair.chat, "chosen": chosen, "rejected": rejected}
    else:
        for item, start in named.starts(split).items():
            yield {"prompt": benchmark.environment.observe(start), "id": item}


def _catalogue(data: Place | None, scale: str | None, config: Place | Sequence[Place]) -> Catalogue:
    return Catalogue(scale, _paths(config), _path(data))


def _count(name: str, given: int | None) -> int | None:
    if given is not None and (not isinstance(given, Integral) or given < 1):
        raise UserError(f"The {name} must be a whole number of 1 or more, not {given!r}.")
    return given and int(given)


def _path(place: Place | None) -> Path | None:
    return None if place is None else Path(place).expanduser()


def _paths(places: Place | Sequence[Place]) -> list[Path]:
    several = [places] if isinstance(places, str | os.PathLike) else places or ()
    return [Path(place).expanduser() for place in several]


def names_in(given: Any) -> list[Any]:
    """Return one name or several as a list. A text may have several, with commas between them."""
    names: list[Any] = []
    for one in [given] if isinstance(given, str | Path | Mapping) else given:
        is_a_list = isinstance(one, str) and not Path(one).is_file()
        for name in map(str.strip, str(one).split(",")) if is_a_list else [one]:
            if name and name not in names:
                names.append(name)
    return names


def _rows_of(predictions: Predictions) -> Path | Iterable[Mapping[str, Any]]:
    if isinstance(predictions, str | os.PathLike):
        return Path(predictions).expanduser()
    if isinstance(predictions, Mapping):
        if not all(map(pd.api.types.is_list_like, predictions.values())) or "id" not in predictions:
            raise UserError("A mapping of predictions must hold columns, such as `id` and `asked`.")
        predictions = pd.DataFrame(predictions)
    if not isinstance(predictions, pd.DataFrame):
        return predictions
    table = predictions if "id" in predictions else predictions.reset_index()
    table = table.convert_dtypes().astype(object)
    return table.where(table.notna(), None).to_dict("records")
