"""The metric registry. Listing it imports nothing heavy."""

from typing import TYPE_CHECKING

from ...schemas.lazy import lazy_names

if TYPE_CHECKING:
    from .registry import (
        Metric,
        default_metric_registry,
        list_metric_registry_entries,
        validate_metric_ids,
    )
    from .samples import create_existing_results_metric
else:
    __getattr__ = lazy_names(
        __name__,
        Metric=".registry",
        create_existing_results_metric=".samples",
        default_metric_registry=".registry",
        list_metric_registry_entries=".registry",
        validate_metric_ids=".registry",
    )

__all__ = [
    "Metric",
    "create_existing_results_metric",
    "default_metric_registry",
    "list_metric_registry_entries",
    "validate_metric_ids",
]
