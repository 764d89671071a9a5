"""The group itself."""

import click

from .metrics import metric_command


@click.group("eval", commands=[metric_command])
def eval_command() -> None:
    """Benchmarks, metrics and claims of readiness, as evidence."""
