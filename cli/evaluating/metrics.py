"""eval metric."""

import click

from ...evaluation.metrics.registry import Metric, default_metric_registry, validate_metric_ids
from .. import options
from ..output import emit, say

_DIRECTIONS = {True: "higher is better", False: "lower is better", None: "no direction"}


@click.group("metric")
def metric_command() -> None:
    """The metric registry."""


@metric_command.command("list")
@options.as_json
def metric_list(as_json: bool) -> int:
    """List every metric."""
    entries = default_metric_registry().entries
    if as_json:
        emit([entry.describe() for entry in entries])
    else:
        for entry in entries:
            say(f"{_usage(entry):28} {entry.family:17} {entry.description}")
    return 0


@metric_command.command("show")
@click.argument("name", metavar="ID")
@options.as_json
def metric_show(name: str, as_json: bool) -> int:
    """Describe one metric, by its id or an alias."""
    entry = default_metric_registry().get(name)
    if as_json:
        emit(entry.describe())
    else:
        say(f"{_usage(entry)}: {entry.description}")
        say(f"  {entry.family}, {_DIRECTIONS[entry.higher_is_better]}")
        say(f"  aliases: {', '.join(entry.aliases) or 'none'}; tags: {', '.join(entry.tags)}")
    return 0


@metric_command.command("validate")
@click.argument("names", nargs=-1, required=True, metavar="ID...")
@options.as_json
def metric_validate(names: tuple[str, ...], as_json: bool) -> int:
    """Resolve ids and aliases. Exit 1 if one is unknown."""
    found = validate_metric_ids(names)
    if as_json:
        emit(found)
    else:
        for known in found["metrics"]:
            say(f"{known['metric_id']}: {known['canonical_metric_id']}")
        for error in found["errors"].values():
            say(error, colour="red")
    return int(not found["ok"])


def _usage(entry: Metric) -> str:
    suffix = f":{entry.parameter}" if entry.parameter else ""
    return entry.id + (f"[{suffix}]" if entry.optional else suffix)
