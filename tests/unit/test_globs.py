import pytest

from mpiloc import MpilocError
from mpiloc.storage import Location, find_files

FILES = [
    "2023/a.txt",
    "2023/deep/er/b.txt",
    "2024/a.csv",
    "2025/a.txt",
    "_day=1/c",
    "_temporary/0/a.txt",
    "odd{1}/[x]*",
    "part-0",
    "part-1",
    "part-2._COPYING_",
    "part-^",
    "top.txt",
]


@pytest.fixture(scope="module")
def find(tmp_path_factory):
    top = tmp_path_factory.mktemp("globs")
    for name in FILES:
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).touch()
    return lambda glob: [entry.path.removeprefix(f"{top}/") for entry in find_files(Location.parse(f"{top}/{glob}"))]


@pytest.mark.parametrize(
    ("glob", "names"),
    [
        ("part-[^0]", ["part-1", "part-^"]),
        ("part-[!0-1]", ["part-^"]),
        ("part-?", ["part-0", "part-1", "part-^"]),
        ("{2023,2024}/a*", ["2023/a.txt", "2024/a.csv"]),
        ("{202{4,5}/a.*,top.txt,top*,none}", ["2024/a.csv", "2025/a.txt", "top.txt"]),
        ("**/*.txt", ["2023/a.txt", "2023/deep/er/b.txt", "2025/a.txt", "top.txt"]),
        ("2023/**", ["2023/a.txt", "2023/deep/er/b.txt"]),
        ("_t*/*", ["_temporary/0/a.txt"]),
        ("odd{1}/*", ["odd{1}/[x]*"]),
        ("odd{1}/[x]*", ["odd{1}/[x]*"]),
        (r"odd\{?\}/\[x]\*", ["odd{1}/[x]*"]),
        ("", [name for name in FILES if "_temporary" not in name and "_COPYING_" not in name]),
    ],
)
def test_globs_are_hadoops(find, glob, names):
    assert find(glob) == names


def test_a_glob_that_matches_nothing_or_is_wrong_is_an_error(find):
    with pytest.raises(FileNotFoundError, match="No file matches"):
        find("{2021,2022}/*")
    with pytest.raises(MpilocError, match="not a valid glob"):
        find("part-[9-0]")
