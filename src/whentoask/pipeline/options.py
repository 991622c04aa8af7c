"""Snakemake's `config` as a plan. It holds options, and perhaps changes to the scale's settings."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from whentoask.core.errors import UserError, unknown
from whentoask.core.files import write_text
from whentoask.pipeline.plan import Plan
from whentoask.planning.config import Config
from whentoask.planning.jobs import key_of
from whentoask.planning.rehearsal import Rehearsal

OPTIONS = ("scale", "studies", "overrides", "data", "without", "site", "rehearsal", "name")


def plan_from(config: Mapping[str, Any]) -> Plan:
    for key in config.keys() - {*OPTIONS, *Config.model_fields}:
        raise UserError(unknown("config key", key, {*OPTIONS, *Config.model_fields}))
    # `studies` and `data` are both: as a mapping, each is the scale's setting of that name.
    changes = {
        key: value for key, value in config.items() if key not in OPTIONS or isinstance(value, dict)
    }
    options = {key: value for key, value in config.items() if key not in changes and value}
    overrides, data, site = (
        Path(options[name]) if name in options else None for name in ("overrides", "data", "site")
    )
    if changes:
        if overrides:
            raise UserError(
                f"Move {', '.join(changes)} into {overrides}, or leave out `overrides`."
            )
        overrides = Path(".snakemake", "overrides", f"{key_of(changes)}.yaml")
        write_text(overrides, json.dumps(changes))
    studies, without = (_names(options.get(name, ())) for name in ("studies", "without"))
    rehearsal = Rehearsal(options["rehearsal"]) if "rehearsal" in options else None
    scale, name = options.get("scale", "demo"), str(options.get("name", "")) or None
    return Plan(scale, studies, overrides, data, without, site, rehearsal, name)


def _names(given: str | list[str]) -> list[str]:
    return given.split(",") if isinstance(given, str) else list(given)
