import ast
from pathlib import Path

from sklearn_plm import _checks


def test_each_part_imports_only_those_listed_before_it():
    order = [line.split()[0] for line in _checks.__doc__.splitlines()[2:]]
    folder = Path(_checks.__file__).parent
    for path in set(folder.rglob("*.py")) - {folder / "__init__.py"}:
        own = order.index(path.relative_to(folder).parts[0].removesuffix(".py"))
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("sklearn_plm._checks."):
                assert order.index(node.module.split(".")[2]) <= own, path
