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
PACKED = "packed"


def packed_options(plan: Plan) -> str:
    """Return the one `--config` entry that gives this plan again.

    It is in hexadecimal, since Snakemake strips a value's quotes and reads it as a number or YAML.
    """
    options = {
        "scale": plan.scale,
        "studies": list(plan.studies),
        "overrides": plan.overrides,
        "data": plan.data_dir,
        "without": plan.without,
        "site": plan.site_file,
        "rehearsal": plan.rehearsal,
        "name": plan.name,
    }
    return f"{PACKED}={json.dumps(options, default=str).encode().hex()}"


def plan_from(config: Mapping[str, Any]) -> Plan:
    config = dict(config)
    if PACKED in config:
        config |= json.loads(bytes.fromhex(config.pop(PACKED)))
    for key in config.keys() - {*OPTIONS, *Config.model_fields}:
        raise UserError(unknown("config key", key, {*OPTIONS, *Config.model_fields}))
    # `studies` and `data` are both: as a mapping, each is the scale's setting of that name.
    changes = {
        key: value for key, value in config.items() if key not in OPTIONS or isinstance(value, dict)
    }
    options = {key: value for key, value in config.items() if key not in changes and value}
    data, site = (Path(options[name]) if name in options else None for name in ("data", "site"))
    files = options.get("overrides", [])
    overrides = list(map(Path, [files] if isinstance(files, str) else files))
    if changes:
        overrides.append(Path(".snakemake", "overrides", f"{key_of(changes)}.yaml"))
        write_text(overrides[-1], json.dumps(changes, ensure_ascii=False))
    studies, without = (_names(options.get(name, ())) for name in ("studies", "without"))
    rehearsal = Rehearsal(options["rehearsal"]) if "rehearsal" in options else None
    scale, name = options.get("scale", "demo"), str(options.get("name", "")) or None
    return Plan(scale, studies, overrides, data, without, site, rehearsal, name)


def _names(given: str | list[str]) -> list[str]:
    return given.split(",") if isinstance(given, str) else list(given)
