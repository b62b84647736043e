"""The shape of the package: imports point one way, and there are no exceptions."""

import ast
from graphlib import TopologicalSorter
from importlib import import_module
from pathlib import Path

import dost_plugin
import dost_plugin.reading

PACKAGE = Path(__file__).parents[1] / "dost_plugin"

# A row may import from itself and from the rows after it.
ROWS = """
    __main__
    cli
    hosts
    transport
    reports
    __init__ api testing
    engine
    store
    providers
    strategies
    retrieval reading
    core settings
"""
RANKS = {name: rank for rank, row in enumerate(ROWS.strip().splitlines()) for name in row.split()}
TREES = {
    ".".join(file.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        file.read_text(encoding="utf-8")
    )
    for file in PACKAGE.rglob("*.py")
}


def imported(tree):
    """The package's modules that a syntax tree imports: inside functions too, and for types alone."""
    for node in ast.walk(tree):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        for package, _, name in (name.partition(".") for name in names):
            if package == PACKAGE.name:
                yield name if name in TREES else name.rpartition(".")[0] or "__init__"


IMPORTS = {module: set(imported(tree)) for module, tree in TREES.items()}
# The package's root only names `wrap` for users, and loads it when they ask for it.
IMPORTS["__init__"].remove("hosts.python.wrapping")


def top(module):
    return module.partition(".")[0]


def test_every_module_has_its_place_in_the_order():
    assert set(map(top, TREES)) == set(RANKS)


def test_imports_point_one_way():
    edges = [(module, target) for module, targets in IMPORTS.items() for target in targets]
    assert [(module, target) for module, target in edges if RANKS[top(target)] < RANKS[top(module)]] == []


def test_no_modules_import_each_other():
    assert len(list(TopologicalSorter(IMPORTS).static_order())) == len(TREES)


def test_built_in_strategies_have_only_what_a_plugin_has():
    known = {top(target) for module in IMPORTS if top(module) == "strategies" for target in IMPORTS[module]}
    assert "core" in known
    assert not known & {"engine", "store", "providers"}


def test_built_in_strategies_import_only_documented_names():
    """`retrieval` is the search behind `recall` and tool selection, and no service of the engine's."""
    packages = (dost_plugin, dost_plugin.reading)
    documented = [getattr(package, name) for package in packages for name in package.__all__]
    undocumented = []
    for module, tree in TREES.items():
        for node in ast.walk(tree):
            if top(module) != "strategies" or not isinstance(node, ast.ImportFrom):
                continue
            if node.module.startswith(("dost_plugin.core", "dost_plugin.settings", "dost_plugin.reading")):
                for alias in node.names:
                    value = getattr(import_module(node.module), alias.name)
                    if not any(value is known for known in documented):
                        undocumented.append((module, alias.name))
    assert undocumented == []


def test_adapters_reach_the_engine_only_through_dost():
    above = [module for module in TREES if top(module) in ("cli", "hosts", "transport", "reports")]
    nodes = [(module, node) for module in above for node in ast.walk(TREES[module])]
    assert [name for name, node in nodes if isinstance(node, ast.Attribute) and node.attr == "engine"] == []
    assert [m for m in above if top(m) == "hosts" and "engine" in map(top, IMPORTS[m])] == []
