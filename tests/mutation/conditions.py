"""The verifier's conditions, and a pytest plug-in that watches them or disables one.

The test of an `if` that raises, returns, yields or notes a problem is disabled by being never true,
each side of an `or` in turn. Any other test is disabled by being always true, each side of an `and`
in turn: that of another `if`, of a comprehension, or in what a function returns.
"""

import ast
import builtins
import json
import os
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path

ROOT = Path(__file__).parent.parent.parent
CORE = (
    *(f"attest/{name}.py" for name in ("dsse", "notes", "policy", "retirement")),
    *(
        f"verifier/{name}.py"
        for name in ("admission", "attempts", "checks", "equality", "evidence")
    ),
    *(f"verifier/{name}.py" for name in ("gate", "receipts", "references", "suites")),
    *("ledger/merkle.py", "schemas/contracts.py", "verifier/trust.py"),
)
# These only word a message or a warning.
ADVICE = ("_doubts", "_fix", "_undeclared")
# With these disabled, another condition gives the same answer.
REDUNDANT = (
    # The configuration demands all three together. They are here for the type checker.
    "attest/policy.py, _signers: key.identity",
    "attest/policy.py, _signers: key.issuer",
    "attest/policy.py, _signers: policy.sigstore_root",
    # A log that is too short has no such root, and the entry is decoded and compared anyway.
    "attest/retirement.py, under_pinned_checkpoint: log.head().size < head.size",
    "attest/retirement.py, under_pinned_checkpoint: quoted in body",
    # An entry with no acceptance has failed before this.
    "verifier/gate.py, _outcome: a",
    "verifier/references.py, references: link.acceptance",
    # It only spares the work on other cases' entries.
    "verifier/references.py, claimed_references: case_of(key) == case_id",
)


class Marker(ast.NodeTransformer):
    def __init__(self, file):
        self.file, self.function, self.names = file, "", []

    def visit_FunctionDef(self, node):
        self.function = node.name
        return node if node.name in ADVICE else self.generic_visit(node)

    def visit_If(self, node):
        if any(map(_decides, node.body)):
            node.test = self._each(node.test, ast.Or, False)
        else:
            node.test = self._each(node.test, ast.And, True)
        return self.generic_visit(node)

    def visit_Return(self, node):
        if isinstance(node.value, ast.Compare) or isinstance(
            getattr(node.value, "op", None), ast.And
        ):
            node.value = self._each(node.value, ast.And, True)
        elif isinstance(node.value, ast.IfExp):
            node.value.test = self._each(node.value.test, ast.And, True)
        return self.generic_visit(node)

    def visit_comprehension(self, node):
        node.ifs = [self._each(test, ast.And, True) for test in node.ifs]
        return self.generic_visit(node)

    def _each(self, test, joint, disabled):
        if isinstance(test, ast.BoolOp) and isinstance(test.op, joint):
            test.values = [self._each(value, joint, disabled) for value in test.values]
            return test
        self.names.append(name := f"{self.file}, {self.function}: {ast.unparse(test)}")
        return ast.Call(
            ast.Name("_condition", ast.Load()),
            [ast.Constant(name), test, ast.Constant(disabled)],
            [],
        )


def _decides(statement):
    text = ast.unparse(statement)
    return text.startswith(("raise", "return", "yield", "fault =", "continue")) or any(
        words in text.partition("(")[0] for words in ("problems", "failures.append", "found.append")
    )


def marked(file):
    marker = Marker(file)
    return ast.fix_missing_locations(
        marker.visit(ast.parse((ROOT / file).read_text()))
    ), marker.names


def conditions():
    return list(
        dict.fromkeys(name for file in CORE for name in marked(file)[1] if name not in REDUNDANT)
    )


def install():
    """MUTANT names the condition to disable. FIRED is a file for which tests each one decided."""
    assert not any(name.startswith("wfledger.") for name in sys.modules)
    mutant, fired, load = os.environ.get("MUTANT"), set(), SourceFileLoader.get_code

    def condition(name, value, disabled):
        if name == mutant:
            return disabled
        test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0]
        if not mutant and bool(value) != disabled and (name, test) not in fired:
            fired.add((name, test))
            with open(os.environ["FIRED"], "a") as file:
                print(json.dumps([name, test]), file=file)
        return value

    def get_code(loader, module):
        file = module.removeprefix("wfledger.").replace(".", "/") + ".py"
        if module.startswith("wfledger.") and file in CORE:
            return compile(marked(file)[0], loader.path, "exec")
        return load(loader, module)

    builtins._condition, SourceFileLoader.get_code = condition, get_code


if {"MUTANT", "FIRED"} & os.environ.keys():
    install()
