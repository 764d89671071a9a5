"""The import graph of one commit, read from its source and never by running it.

It errs towards more edges: an import counts at any depth and under any condition, and a name
leads to every file that could provide it under any source root.
"""

import ast
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from ..ledger.git import Commit

_MODULE_STRING = re.compile(r"(\w+(?:\.\w+)+)(?::[\w.]+)?|(\w+):[\w.]+")
_IMPORTERS = ("import_module", "__import__")


@dataclass
class Closure:
    """The files that a case's target can import, each with the file that imports it."""

    files: dict[str, str | None] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    computed: list[str] = field(default_factory=list)


@dataclass
class _Imports:
    """Names may start with dots, as in the source."""

    names: set[str] = field(default_factory=set)
    prefixes: set[str] = field(default_factory=set)
    stars: set[str] = field(default_factory=set)
    computed_lines: list[int] = field(default_factory=list)
    error: str | None = None


class ImportGraph:
    def __init__(self, commit: Commit, roots: Iterable[str], like: "ImportGraph | None") -> None:
        """`like` is another commit's graph, whose parsing of equal files is reused."""
        self._commit = commit
        self._roots = ["" if root == "." else root + "/" for root in roots]
        self._parsed: dict[str, _Imports] = like._parsed if like else {}
        self._found: dict[str, list[str]] = {}

    def closure(self, modules: Iterable[str]) -> Closure:
        closure = Closure()
        seen: set[str] = set()
        level: list[tuple[str, str | None]] = [(p, None) for m in modules for p in self._files(m)]
        while level:
            sources = {}
            for path, importer in level:
                if path not in seen:
                    seen.add(path)
                    real, links = self._commit.follow(path)
                    for reached in (*links, real):
                        if reached in self._commit.files:
                            closure.files.setdefault(reached, importer)
                    if real in self._commit.files and path.endswith(".py"):
                        sources[path] = self._commit.files[real].oid
            for oid, data in self._commit.git.read({*sources.values()} - {*self._parsed}).items():
                self._parsed[oid] = _parse(data)
            level = []
            for path, oid in sources.items():
                imports = self._parsed[oid]
                if imports.error:
                    closure.errors.append(f"{path}: {imports.error}")
                closure.computed += [f"{path}:{line}" for line in imports.computed_lines]
                level += [(found, path) for found in self._edges(path, imports)]
        return closure

    def provides(self, module: str) -> bool:
        return bool(self._candidates(module))

    def mentions(self, module: str) -> list[str]:
        """Folders, source roots or not, that hold the module's top-level package."""
        top = re.escape(module.partition(".")[0])
        pattern = re.compile(rf"(.*/)?{top}(\.py|/.*\.py)")
        found = (pattern.fullmatch(path) for path in self._commit.files)
        return sorted({(match[1] or "./")[:-1] for match in found if match})

    def _edges(self, path: str, imports: _Imports) -> Iterator[str]:
        for root in (root for root in self._roots if path.startswith(root)):
            package = path[len(root) :].split("/")[:-1]
            for name in sorted(imports.names):
                yield from self._files(_absolute(name, package))
            for name in sorted(imports.stars):
                # `__all__` may name any submodule.
                prefix = _absolute(name, package) + "."
                yield from self._under(prefix, lambda rest: "." not in rest)
            for name in sorted(imports.prefixes):
                prefix = _absolute(name + "_", package)[:-1]
                yield from self._under(prefix, lambda rest: True)

    def _under(self, prefix: str, wanted: Callable[[str], bool]) -> Iterator[str]:
        for module in self._modules:
            if module.startswith(prefix) and wanted(module[len(prefix) :]):
                yield from self._files(module)

    def _files(self, module: str) -> list[str]:
        """What importing `module` can execute: itself and each package above it."""
        if module not in self._found:
            parent = module.rpartition(".")[0]
            self._found[module] = (self._files(parent) if parent else []) + self._candidates(module)
        return self._found[module]

    def _candidates(self, module: str) -> list[str]:
        found = []
        for root in self._roots if module else ():
            stem = root + module.replace(".", "/")
            for path in (stem + ".py", stem + "/__init__.py", *self._compiled.get(stem, ())):
                real, links = self._commit.follow(path)
                if real in self._commit.files or path in links:
                    found.append(path)
        return found

    @cached_property
    def _compiled(self) -> dict[str, list[str]]:
        """Extension modules and bare bytecode, which Python imports as readily as source."""
        stems: dict[str, list[str]] = {}
        for path in self._commit.files:
            if path.endswith((".so", ".pyd", ".pyc")):
                folder, slash, name = path.rpartition("/")
                stem = folder + slash + name.partition(".")[0]
                stems.setdefault(stem.removesuffix("/__init__"), []).append(path)
        return stems

    @cached_property
    def _modules(self) -> list[str]:
        return sorted(
            {
                path[len(root) : -3].removesuffix("/__init__").replace("/", ".")
                for path in self._commit.files
                for root in self._roots
                if path.endswith(".py") and path.startswith(root)
            }
        )


def named_module(text: str) -> str | None:
    """The module in a string shaped `package.module` or `module:name`."""
    match = _MODULE_STRING.fullmatch(text) if len(text) < 300 else None
    return match[1] or match[2] if match else None


def _absolute(name: str, package: list[str]) -> str:
    rest = name.lstrip(".")
    if not (dots := len(name) - len(rest)):
        return name
    return ".".join(filter(None, [*package[: max(0, len(package) - dots + 1)], rest]))


def _parse(source: bytes) -> _Imports:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        python = "Python {}.{}".format(*sys.version_info)
        reason = f"line {error.lineno}: {error.msg}" if isinstance(error, SyntaxError) else error
        return _Imports(error=f"{python} cannot parse it ({reason})")
    found = _Imports()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            found.names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            found.names.add(module)
            for alias in node.names:
                if alias.name == "*":
                    found.stars.add(module)
                else:
                    found.names.add(module + ("." if node.module else "") + alias.name)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            found.names.update(filter(None, [named_module(node.value)]))
        elif isinstance(node, ast.Call):
            _note_call(node, found)
    return found


def _note_call(call: ast.Call, found: _Imports) -> None:
    if getattr(call.func, "attr", getattr(call.func, "id", None)) not in _IMPORTERS:
        return
    keywords = {keyword.arg: keyword.value for keyword in call.keywords}
    text, whole = _literal_start(call.args[0] if call.args else keywords.get("name"))
    anchor = call.args[1] if len(call.args) > 1 else keywords.get("package")
    if text.startswith(".") and isinstance(anchor, ast.Constant) and isinstance(anchor.value, str):
        text = _absolute(text + "_", anchor.value.split("."))[:-1]
    if text and not (whole and text == "."):
        (found.names if whole else found.prefixes).add(text)
    else:
        found.computed_lines.append(call.lineno)


def _literal_start(node: ast.expr | None) -> tuple[str, bool]:
    """The text that an expression is sure to start with, and whether that is all of it."""
    match node:
        case ast.Constant(value=str(text)):
            return text, True
        case ast.FormattedValue(value=inner):
            return _literal_start(inner)
        case ast.Name(id="__package__" | "__name__"):  # In a package's initialiser they are one.
            return ".", True
        case ast.JoinedStr(values=parts):
            pass
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            parts = [left, right]
        case (
            ast.BinOp(left=ast.Constant(value=str(text)), op=ast.Mod())
            | ast.Call(func=ast.Attribute(value=ast.Constant(value=str(text)), attr="format"))
        ):
            return re.split(r"[%{]", text)[0], False
        case _:
            return "", False
    start = ""
    for part in parts:
        text, whole = _literal_start(part)
        # The package's own name stands as one dot, which also joins it to what follows.
        start += text.removeprefix(".") if start == "." else text
        if not whole:
            return start, False
    return start, True
