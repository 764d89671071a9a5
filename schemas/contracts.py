"""What any run's outputs must satisfy. The launcher and the verifier each work it out."""

from collections.abc import Sequence

from .case import Case
from .errors import some
from .manifest import Output
from .paths import names_output


def broken_contracts(case: Case, outputs: Sequence[Output]) -> list[str]:
    filled = [output.name for output in outputs if output.size]
    problems = [] if filled else ["there are no outputs; the target must return what it computed"]
    for required in case.required_outputs:
        if not any(name == required or name.startswith(required + ".") for name in filled):
            problems.append(
                f"the required output {required} is missing; the run has {some(filled) or 'none'}"
            )
    for output in outputs:
        if not output.elements:
            problems.append(
                f"{output.name} is empty (shape {list(output.shape)}); "
                "if that is intended, list it in `ignore_outputs`"
            )
        if output.nonfinite and not names_output(output.name, case.allow_nonfinite):
            problems.append(
                f"{output.name} has {output.nonfinite} non-finite value(s), the first at index "
                f"{list(output.first_nonfinite or ())}; "
                "if that is intended, list it in `allow_nonfinite`"
            )
    return problems
