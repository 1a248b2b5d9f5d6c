"""The runtime's packages import one way, and none is crowded."""

import ast
from collections import Counter
from pathlib import Path

import voxsieve

ROOT = Path(voxsieve.__file__).parent
# Each may import its own row and those below it. The modules not listed are the lowest row.
ROWS = [
    {"__init__", "__main__", "cli"},
    {"commands"},
    {"live", "microphone"},
    {"gallery"},
    {"budget"},
    {"turns"},
    {"storage", "model_file"},
    {"search"},
    {"speakers"},
    {"model"},
    {"frontend"},
    {"audio", "kernels"},
]
MODULES = sorted(ROOT.rglob("*.py"))


def row_of(name):
    return next((i for i, row in enumerate(ROWS) if name in row), len(ROWS))


def imported(path):
    """Wherever in the file, except for annotations alone."""
    body = ast.parse(path.read_text()).body
    run = [one for one in body if not (isinstance(one, ast.If) and ast.unparse(one.test) == "TYPE_CHECKING")]
    for node in ast.walk(ast.Module(run, [])):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_every_package_has_a_row():
    assert {path.parent.name for path in MODULES} - {"voxsieve"} <= set().union(*ROWS)


def test_imports_point_down():
    upward = [
        f"{path.relative_to(ROOT)} imports {'.'.join(parts)}"
        for path in MODULES
        for parts in imported(path)
        if parts[0] in ("voxsieve_train", "voxsieve_bridge")
        or (
            parts[0] == "voxsieve"
            and row_of(parts[1]) < row_of(path.relative_to(ROOT).parts[0].removesuffix(".py"))
        )
    ]
    assert upward == []


def test_no_folder_is_crowded():
    assert max(Counter(path.parent for path in MODULES).values()) <= 14
