"""The plan, the checks and receipts: all that CI needs."""

from typing import TYPE_CHECKING

from ..schemas.lazy import lazy_names

if TYPE_CHECKING:
    from ..schemas.errors import WfledgerError
    from .gate import verify
    from .planner import Plan, plan
    from .receipts import ReceiptCheck, check_receipt
    from .verdict import Verdict
else:
    __getattr__ = lazy_names(
        __name__,
        WfledgerError="..schemas.errors",
        verify=".gate",
        Plan=".planner",
        plan=".planner",
        ReceiptCheck=".receipts",
        check_receipt=".receipts",
        Verdict=".verdict",
    )

__all__ = ["Plan", "ReceiptCheck", "Verdict", "WfledgerError", "check_receipt", "plan", "verify"]
