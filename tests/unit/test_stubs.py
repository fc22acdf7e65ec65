"""The types in stubs/ describe the pyarrow that is installed."""

import ast
from importlib import import_module

import pytest

from tests.support import CHECKOUT

STUBS = sorted((CHECKOUT / "stubs/pyarrow").glob("*.pyi"))


def declared(body, owner):
    """Give each class and function of a stub, with the object that should have it."""
    for node in body:
        is_private = getattr(node, "name", "_").startswith("_")
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and not is_private:
            yield owner, node
            if isinstance(node, ast.ClassDef) and hasattr(owner, node.name):
                yield from declared(node.body, getattr(owner, node.name))


@pytest.mark.parametrize("stub", STUBS, ids=lambda stub: stub.stem)
def test_the_library_has_every_name_and_base_class(stub):
    module = import_module(f"pyarrow.{stub.stem}".removesuffix(".__init__"))
    names = list(declared(ast.parse(stub.read_text()).body, module))
    assert names
    missing = [f"{owner.__name__}.{node.name}" for owner, node in names if not hasattr(owner, node.name)]
    # The subclasses that have it are too many to list.
    assert set(missing) <= {"Scalar.value"}
    for owner, node in names:
        for base in getattr(node, "bases", ()):
            if hasattr(owner, ast.unparse(base)):
                assert issubclass(getattr(owner, node.name), getattr(owner, ast.unparse(base))), node.name
