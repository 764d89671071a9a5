"""plan, verify and receipt."""

from pathlib import Path
from typing import Any

import click

from ..ledger.files import prepare_output, write_atomically
from ..schemas.errors import WfledgerError, some
from ..schemas.records import pretty
from ..verifier import Plan, Verdict, check_receipt, plan, verify
from ..verifier.planner import Reason, gaps
from . import options
from .output import emit, plural, safe, say, warn


@click.command("plan")
@click.option("--base", required=True, metavar="REV", help="The commit to compare with.")
@options.head
@click.option("--matrix", metavar="FILE", help="In place of wfledger.toml's.")
@click.option("--dependencies", metavar="FILE", help="In place of wfledger.toml's.")
@click.option(
    "--output", type=click.Path(path_type=Path), metavar="FILE", help="Write its JSON here."
)
@options.as_json
def plan_command(output: Path | None, as_json: bool, **arguments: Any) -> int:
    """Show which cases a diff affects, and why.

    \b
      wfledger plan --base main
    """
    if output:
        prepare_output(output)
    try:
        found = plan(**arguments)
    except WfledgerError as error:
        if output:  # An earlier plan must not stand in for this one.
            write_atomically(output, pretty({"status": "error", "error": safe(str(error))}))
        raise
    if output:
        write_atomically(output, pretty(found))
    if as_json:
        emit(found)
    else:
        _show_plan(found)
    return 2 if found.status == "uncovered" else 0


def _show_plan(found: Plan) -> None:
    for case_id, reasons in found.reasons.items():
        say(case_id)
        for reason in reasons[:10]:
            say(f"  {_in_words(reason)}")
        if len(reasons) > 10:
            say(f"  and {len(reasons) - 10} more")
    for case_id in found.removed_cases:
        say(f"{case_id} is removed")
    for problem in gaps(found):
        say(problem, colour="red")
    say(
        f"{found.status}: {len(found.selected_cases)} of {plural(len(found.fingerprints), 'case')} "
        f"affected by {plural(len(found.changed_paths), 'changed path')}"
    )


def _in_words(reason: Reason) -> str:
    if reason.path:
        return f"{reason.path}: {reason.kind.replace('_', ' ').replace('+', ', ')}"
    errors = [f"{where}: {text}" for where, text in (reason.graph_errors or {}).items()]
    unknown = [f"{some(reason.paths)} may affect any case"] if reason.paths else []
    return some([*unknown, *errors], 3, "; ")


@click.command("verify")
@click.option("--base", required=True, metavar="REV", help="The protected branch's tip.")
@options.head
@click.option("--evidence", multiple=True, metavar="FILE", help="From `replay --out`; repeatable.")
@click.option("--receipt", metavar="FILE", help="On a pass, sign a receipt and write it here.")
@click.option("--all", "all_cases", is_flag=True, help="Demand every case, affected or not.")
@options.policy
@click.option(
    "--reference-index", metavar="SHA256", help="Demand that base's lock has this digest."
)
@click.option("--deep", is_flag=True, help="Also re-read the outputs' bytes in the ledger.")
@options.key
@options.ledger
@options.as_json
def verify_command(as_json: bool, **arguments: Any) -> int:
    """The gate: demand bit-exact evidence for every affected case.

    \b
      wfledger verify --base main --evidence evidence.json --receipt receipt.json
    """
    verdict = verify(**arguments)
    warn(verdict.warnings)
    if as_json:
        emit(verdict)
    else:
        _show_verdict(verdict, arguments["receipt"])
    return 0 if verdict.passed else 2 if "plan-covered" in verdict.failed else 1


def _show_verdict(verdict: Verdict, receipt: str | None) -> None:
    for check in verdict.checks:
        if not check.passed:
            say(f"FAILED {check.name}", colour="red")
            for problem in check.problems:
                say(f"  {problem}")
        elif check.skipped:
            say(f"-      {check.name}: not compared for {some(check.skipped)}")
        elif verdict.cases or not verdict.passed:
            say(f"ok     {check.name}")
    for change in verdict.policy_changes:
        say(f"policy change: {change}", colour="yellow")
    for case_id, case in verdict.cases.items():
        details = [
            *filter(None, [case.verification_class]),
            *(f"reason: {r}" for r in case.reasons),
        ]
        details += [f"after {plural(len(case.retried), 'attempt')} with no outputs"] * bool(
            case.retried
        )
        say(f"{case_id}: {case.result}" + f" ({'; '.join(details)})" * bool(details))
    say(
        f"{verdict.status}: {verdict.head[:12]} against base {verdict.base[:12]}",
        colour="green" if verdict.passed else "red",
    )
    if receipt and verdict.passed:
        say(f"Wrote {receipt}.")


@click.group("receipt")
def receipt_command() -> None:
    """Check receipts."""


@receipt_command.command("check")
@click.argument("path", metavar="FILE")
@click.option("--base", metavar="REV", help="Demand this base, and use its policy.")
@options.head
@options.policy
@options.as_json
def receipt_check(as_json: bool, **arguments: Any) -> int:
    """Check offline that a trusted verifier passed this commit.

    \b
      wfledger receipt check receipt.json --base main
    """
    found = check_receipt(**arguments)
    if as_json:
        emit(found)
    else:
        for line in (*found.problems, *(f"note: {note}" for note in found.notes)):
            say(line)
        if found.receipt and not found.problems:
            receipt = found.receipt
            for case_id, case in receipt.cases.items():
                say(f"{case_id}: {' '.join(filter(None, [case.result, case.verification_class]))}")
            say(
                f"valid: {found.signer} signed `{receipt.status}` for {receipt.head[:12]} "
                f"against base {receipt.base[:12]}",
                colour="green",
            )
        else:
            say("rejected", colour="red")
    return int(found.status != "valid")
