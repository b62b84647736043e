"""Writes docs/reference.md from the docstrings of all that a strategy may use."""

import ast
import inspect
from pathlib import Path

import dost_plugin
import dost_plugin.reading

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "reference.md"
CLASSES = {
    "request": ["Request", "Outlook", "Prices", "Controls"],
    "view": ["View"],
    "conversation": ["Step", "Call", "Part", "Revision", "Head", "Schema"],
    "edits": ["Edit", "Replace", "Note", "Fold", "OfferTools", "LoadTools", "Withdraw"],
    "strategy": ["Strategy", "Stage", "Tool"],
    "toolbox": ["Toolbox"],
    "services": ["ProjectService", "SummaryService", "Summary", "Completion", "EncoderService"],
}
INTRO = """# Reference for strategies

Written by `python docs/make_reference.py` from the docstrings in the source. A member that is not
listed is private. [Writing a strategy](writing-a-strategy.md) shows them in use.
"""
OTHER_NAMES = """| Name | Meaning |
|---|---|
| `At` | The place of a part: the index of its step, and its own index in that step. |
| `HEAD` | The position of the system prompt and the tools, which is -1. |
| `RewriteReason`, `WaitReason` | DOST's reasons for a rewrite and for waiting. Each is also a string. |
| `StrategySettings`, `Settings` | The base of a strategy's settings, and the class of `request.config`. |
| `Tokens`, `Share`, `Duration` | Types for settings, which accept `8k`, `30%` and `5m`. |
| `NEEDS_TRUST` | Marks a setting that [an untrusted project](settings.md#trust) cannot set. |
| `DostError` | An error whose message is written for the user. |
"""


def tree(module):
    return ast.parse((ROOT / "dost_plugin" / "core" / f"{module}.py").read_text(encoding="utf-8"))


def members(body):
    """A signature and a description for each that has a docstring."""
    for node, following in zip(body, [*body[1:], None], strict=True):
        text = following.value.value if is_docstring(following) else ""
        if isinstance(node, ast.FunctionDef) and node.name == "__init__":
            yield from members(node.body)
        elif isinstance(node, ast.FunctionDef):
            arguments = ast.unparse(node.args).removeprefix("self").removeprefix(", ")
            is_property = any("property" in ast.unparse(one) for one in node.decorator_list)
            shape = ": " if is_property else f"({arguments}) -> "
            yield f"{node.name}{shape}{ast.unparse(node.returns)}", ast.get_docstring(node)
        elif isinstance(node, ast.AnnAssign):
            yield f"{ast.unparse(node.target).removeprefix('self.')}: {ast.unparse(node.annotation)}", text
        elif isinstance(node, ast.Assign):
            yield ast.unparse(node.targets[0]).removeprefix("self."), text


def is_docstring(node):
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def table(body):
    rows = [(f"`{name}`", " ".join(text.split())) for name, text in members(body) if text and name[0] != "_"]
    lines = (" | ".join(cell.replace("|", "\\|") for cell in row) for row in rows)
    return "".join(["| Member | Meaning |\n|---|---|\n", *(f"| {line} |\n" for line in lines)])


def package_table(package, skip=()):
    """Lists the functions and classes that a package exports, with the first paragraph of each docstring."""
    lines = ["| Name | Meaning |", "|---|---|"]
    for name in package.__all__:
        value = getattr(package, name)
        if name in skip or not callable(value):
            continue
        if not inspect.isclass(value):
            name += f"({', '.join(inspect.signature(value).parameters)})"
        text = " ".join((value.__doc__ or "").partition("\n\n")[0].split()).replace("|", "\\|")
        lines.append(f"| `{name}` | {text} |")
    return "\n".join(lines) + "\n"


def page():
    sections = [INTRO, "## Hooks\n", table(tree("hookspecs").body)]
    for module, names in CLASSES.items():
        classes = {node.name: node for node in tree(module).body if isinstance(node, ast.ClassDef)}
        for name in names:
            sections += [f"## {name}\n", f"{ast.get_docstring(classes[name])}\n", table(classes[name].body)]
    not_functions = [name for name in dost_plugin.__all__ if name[0].isupper()]
    sections += ["## Functions\n", package_table(dost_plugin, skip=[*not_functions, "hookimpl", "wrap"])]
    sections += ["## Other names\n", OTHER_NAMES]
    sections += ["## dost_plugin.reading\n", f"{dost_plugin.reading.__doc__.splitlines()[0]}\n"]
    sections.append(package_table(dost_plugin.reading))
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
