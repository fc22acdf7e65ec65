"""`mpiloc ls` and its kin on mounted paths. integration/test_file_commands.py has HDFS."""

import os

import pytest

from tests.support import MPILOC, run

FILES = {
    "out/part-00000": "a\n",
    "out/part-00001": "bb\n",
    "out/_SUCCESS": "",
    "out/.crc": "xxxx",
    "keep/caf\udce9": "k",
}


@pytest.fixture
def mpiloc(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)

    def call(*words, **options):
        done = run(MPILOC, *words, cwd=tmp_path, **options)
        return (done.stdout + done.stderr).replace(f"{tmp_path}/", "")

    return call


def left_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir() or path.is_symlink()}


def test_ls(mpiloc, tmp_path):
    (tmp_path / "out/part-00001").chmod(0o640)
    os.utime(tmp_path / "out/part-00001", (0, 86_400))
    mode, replication, _, _, *rest = mpiloc("ls", "out/*1", env={"TZ": "UTC"}).split()
    assert [mode, replication, *rest] == ["-rw-r-----", "-", "3", "1970-01-02", "00:00", "out/part-00001"]
    for words, names in (
        ([], ["keep", "out"]),
        (["-R"], sorted([*FILES, "keep", "out"])),
        (["-d", f"file://{tmp_path}/o*"], ["out"]),
        (["out/*"], ["out/_SUCCESS", "out/part-00000", "out/part-00001"]),
    ):
        assert [line.split()[-1] for line in mpiloc("ls", *words).splitlines()] == names


def test_cat_joins_parts_and_goes_on_after_a_missing_file(mpiloc):
    assert mpiloc("cat", "out", "gone", "keep/*", status=1) == "a\nbb\nkmpiloc: gone: No such file or directory\n"


def test_cat_into_a_closed_pipe_is_quiet(tmp_path):
    (tmp_path / "big").write_bytes(b"line\n" * 10**6)
    done = run("sh", "-c", '"$0" cat big | head -1', MPILOC, cwd=tmp_path)
    assert (done.stdout, done.stderr) == ("line\n", "")


def test_du(mpiloc, tmp_path):
    (tmp_path / "out/up").symlink_to("..")
    assert [line.split()[::2] for line in mpiloc("du").splitlines()] == [["1", "keep"], ["11", "out"]]
    assert mpiloc("du", "-sh", "lustre:///keep", env={"MPILOC_LUSTRE_ROOT": str(tmp_path)}).split()[:3:2] == [
        "1B",
        "keep",
    ]


def test_mkdir(mpiloc, tmp_path):
    assert mpiloc("mkdir", "a/b", "out", status=1) == "mpiloc: a: No such file or directory\nmpiloc: out: File exists\n"
    mpiloc("mkdir", "-p", "a/b", "out")
    assert (tmp_path / "a/b").is_dir()


def test_rm_deletes_only_what_is_named(mpiloc, tmp_path):
    assert "-r deletes it" in mpiloc("rm", "out", status=1)
    assert "No file matches" in mpiloc("rm", "x*", status=1)
    for dots in (".", "out/../", "keep/."):
        assert "name the directory itself" in mpiloc("rm", "-r", dots, status=1)
    assert "working directory" in mpiloc("rm", "-r", tmp_path, status=1)
    assert "Not a directory" in mpiloc("rm", "-r", "out/*/", status=1)
    assert "home directory" in mpiloc("rm", "-r", "keep", env={"HOME": str(tmp_path / "keep")}, status=1)
    assert left_in(tmp_path) == {*FILES}
    for link, target in {"link": "keep", "out/link": "../keep", "dangling": "nowhere", "loop": "loop"}.items():
        (tmp_path / link).symlink_to(target)
    assert mpiloc("rm", "-f", "link/", "dangling", "loop", "x*", "out/**/caf*", "out/**/*") == ""
    assert left_in(tmp_path) == {"keep/caf\udce9", "out/.crc"}
    mpiloc("rm", "-r", "out")
    assert os.listdir(tmp_path) == ["keep"]  # noqa: PTH208


def test_mv_replaces_nothing(mpiloc, tmp_path):
    assert "File exists" in mpiloc("mv", "out/part-00000", "out/part-00001", status=1)
    assert "Not a directory" in mpiloc("mv", "out/part-*", "new", status=1)
    assert "into itself" in mpiloc("mv", "out", "out/inner", status=1)
    assert "mpiloc: no: No such file" in mpiloc("mv", "out", "no/such", status=1)
    assert left_in(tmp_path) == {*FILES}
    assert "gone: No such file" in mpiloc("mv", "out/part-*", "gone", "keep", status=1)
    mpiloc("mv", "keep", "kept")
    assert mpiloc("cat", "kept") == "ka\nbb\n"


def test_a_name_that_is_given_twice_does_not_become_a_glob(mpiloc, tmp_path):
    (tmp_path / "out/part-0000[1]").touch()
    mpiloc("rm", "out/part-0000[1]", "out/part-0000[1]")
    assert left_in(tmp_path) == {*FILES}


def test_links_to_directories(mpiloc, tmp_path):
    (tmp_path / "keep/self").symlink_to(".")
    assert [line[0] for line in mpiloc("ls", "-R", "keep").splitlines()] == ["-", "l"]
    assert mpiloc("du", "-s", "keep/self/").split()[0] == "2"


def test_a_wildcard_of_cat_leaves_out_only_dot_files(mpiloc, tmp_path):
    (tmp_path / "out/_log").write_text("log\n")
    assert [mpiloc("cat", path) for path in ("out/*", "out/**", "out")] == ["log\na\nbb\n"] * 2 + ["a\nbb\n"]


def test_a_mount_point_of_viewfs_stays(mpiloc, tmp_path):
    link = f'<property name="fs.viewfs.mounttable.c.link./data" value="file://{tmp_path}/out"/>'
    (tmp_path / "core-site.xml").write_text(f"<configuration>{link}</configuration>")
    env = {"HADOOP_CONF_DIR": str(tmp_path)}
    assert "mount point" in mpiloc("rm", "-r", "viewfs://c/data/", "viewfs://c/data/*0", env=env, status=1)
    assert mpiloc("cat", "viewfs://c/data", env=env) == "bb\n"
