"""Imports point one way: from the command line and the hosts, through the engine, to the conversation."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "dost_plugin"

# A module or package may import only what is listed after it.
ORDER = """
    __main__ cli replay report live hosts testing __init__ api
    engine strategies digest arguments hookspecs request protection spans reading
    retrieval formats view toolbox strategy summaries summariser models store settings
    prompts edits tokens conversation controls paths errors
"""
RANKS = {name: rank for rank, name in enumerate(ORDER.split())}

# These two are commands in a host's clothes: OpenCode's `/dost`, and `dost run` with its last line.
FRONT_ENDS = {"hosts/opencode/commands.py", "hosts/launch/run.py"}


def imported(node):
    """The top-level names in the package that a syntax tree imports when it runs."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    names = []
    if isinstance(node, ast.Import):
        names = [alias.name for alias in node.names]
    elif isinstance(node, ast.ImportFrom):
        assert not node.level, "imports are absolute"
        names = [f"{node.module}.{alias.name}" for alias in node.names]
    for package, _, rest in (name.partition(".") for name in names):
        if package == PACKAGE.name:
            name = rest.partition(".")[0]
            yield name if name in RANKS else "__init__"
    for child in ast.iter_child_nodes(node):
        yield from imported(child)


def edges():
    for file in PACKAGE.rglob("*.py"):
        path = file.relative_to(PACKAGE)
        for target in imported(ast.parse(file.read_text(encoding="utf-8"))):
            yield path.as_posix(), path.parts[0].removesuffix(".py"), target


def test_every_module_has_its_place_in_the_order():
    found = {file.relative_to(PACKAGE).parts[0].removesuffix(".py") for file in PACKAGE.rglob("*.py")}
    assert found == set(RANKS)


def test_imports_point_one_way():
    upward = {(path, target) for path, own, target in edges() if RANKS[target] < RANKS[own]}
    assert {(path, target) for path, target in upward if path not in FRONT_ENDS} == set()


def test_strategies_know_no_format_and_no_store():
    known = {target for _, own, target in edges() if own in ("strategies", "digest", "reading")}
    assert "conversation" in known
    assert not known & {"formats", "store"}
