import ast
import itertools
import sys
import tomllib
from collections import defaultdict

import pytest

import _mpiloc_native as native
import mpiloc
from tests.support import CHECKOUT, MPILOC, run


def test_the_version():
    version = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["version"]
    assert (mpiloc.__version__, run(MPILOC, "--version").stdout) == (version, f"mpiloc {version}\n")


def test_dir_lists_the_api_and_does_not_start_mpi():
    program = "import sys, mpiloc; print(*dir(mpiloc), 'mpi4py.MPI' in sys.modules)"
    assert {*run(sys.executable, "-c", program).stdout.split()} == {
        *mpiloc.__all__,
        *("File", "csv", "join", "open", "__version__", "False"),
    }


def test_the_reference_is_that_of_the_docstrings():
    made = run(sys.executable, "-m", "deploy.reference", cwd=CHECKOUT).stdout
    assert made == (CHECKOUT / "docs/api.md").read_text(), "run `make docs`"


def arguments_in(body, owner):
    """By name, how many arguments each function and method of a stub has, and how many the compiled one."""
    classes = {node.name: node for node in body if isinstance(node, ast.ClassDef)}
    overloads = defaultdict(itertools.count)
    for node in body:
        if isinstance(node, ast.FunctionDef):
            signature = getattr(owner, node.name).__nb_signature__[next(overloads[node.name])][0]
            compiled = ast.parse(signature.partition(" ->")[0] + ": ...").body[0]
            yield node.name, *(len(each.args.posonlyargs + each.args.args) for each in (node, compiled))
        elif isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
            members = [member for each in (node, *(classes[base.id] for base in node.bases)) for member in each.body]
            yield from arguments_in(members, getattr(owner, node.name))
    declared = {getattr(node, "name", "") for node in body}
    assert {name for name in vars(owner) if not name.startswith("_")} <= declared


def test_the_stub_has_what_the_native_module_has():
    found = list(arguments_in(ast.parse((CHECKOUT / "app/_mpiloc_native.pyi").read_text()).body, native))
    assert len(found) > 70
    assert [name for name, declared, compiled in found if declared != compiled] == []


@pytest.mark.parametrize(
    ("line", "expected"),
    [("mpiloc wor", ["wordcount"]), ("mpiloc rm --sk", ["--skip-trash"]), ("mpiloc cat books/e", ["books/emma"])],
)
def test_bash_completes(tmp_path, line, expected):
    (tmp_path / "books").mkdir()
    (tmp_path / "books/emma").touch()
    script = """eval "$("$0" completion bash)"; COMP_LINE=$1 COMP_POINT=${#1} COMP_TYPE=9
        _python_argcomplete "$0" 2>/dev/null; echo "${COMPREPLY[@]}" """
    assert run("bash", "-c", script, MPILOC, line, cwd=tmp_path).stdout.split() == expected
