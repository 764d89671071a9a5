"""The plan, the checks and receipts: all that CI needs."""

from ..schemas.errors import WfledgerError
from .gate import verify
from .planner import Plan, plan
from .receipts import ReceiptCheck, check_receipt
from .verdict import Verdict

__all__ = ["Plan", "ReceiptCheck", "Verdict", "WfledgerError", "check_receipt", "plan", "verify"]
