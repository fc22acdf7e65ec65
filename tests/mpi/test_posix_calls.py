"""The POSIX calls on names of a ViewFs that is mounted on a local directory, so that they need no HDFS."""

import os
import subprocess

import pytest

from tests.posix_checks import PosixChecks, Site
from tests.support import PROGRAMS, SCRIPTS

UNSERVED = """
import errno, fcntl, os, sys
top = sys.argv[1]
file = open(f"{top}/f", "w")
for call in (
    lambda: open(top.partition(":")[0] + ":out.dat", "w"),
    lambda: os.makedirs(os.path.abspath(f"{top}/d")),
    lambda: os.link(f"{top}/f", f"{top}/g"),
    lambda: os.symlink("f", f"{top}/g"),
    lambda: os.mkfifo(f"{top}/g"),
    lambda: os.open(f"{top}/g", os.O_WRONLY | os.O_CREAT | os.O_SYNC),
    lambda: os.posix_spawn("/bin/true", ["true"], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, f"{top}/f", 0, 0)]),
    lambda: os.rename(f"{top}/f", "f"),
    lambda: fcntl.flock(file, fcntl.LOCK_EX),
    lambda: fcntl.lockf(file, fcntl.LOCK_EX),
):
    try:
        call()
    except OSError as error:
        print(errno.errorcode[error.errno])
"""

WITH_WORKER = """
import multiprocessing, sys, mpiloc
with open(sys.argv[1], "w") as file:
    pool = multiprocessing.get_context("fork").Pool(1)
    file.write("data")
print(mpiloc.open(sys.argv[1], "r").read())
pool.terminate()
"""

APPEND_CARELESSLY = 'ctypes.CDLL(None).write(os.open(os.sys.argv[1], os.O_WRONLY | os.O_APPEND), b"x", 1)'

RELATIVE = """
import sys
from mpi4py import MPI
try:
    MPI.File.Open(MPI.COMM_WORLD, "hdfs:out.dat", MPI.MODE_WRONLY | MPI.MODE_CREATE)
except MPI.Exception as error:
    print(error.Get_error_class() == MPI.ERR_BAD_FILE, "hdfs:///out.dat" in str(error))
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    work, store, settings = (tmp_path_factory.mktemp(name) for name in ("work", "store", "settings"))
    (work / "programs").symlink_to(PROGRAMS)
    mount = '<property name="fs.defaultFS" value="viewfs://site"/>'
    mount += f'<property name="fs.viewfs.mounttable.site.link./store" value="file://{store}"/>'
    (settings / "core-site.xml").write_text(f"<configuration>{mount}</configuration>")
    environment = os.environ | {"HADOOP_CONF_DIR": str(settings), "PATH": f"{SCRIPTS}:{os.environ['PATH']}"}

    def sh(command, *, status=0):
        words = ["timeout", "-k", "5", "120", "bash", "-c", command]
        done = subprocess.run(words, cwd=work, env=environment, capture_output=True, text=True, check=False)
        is_expected = done.returncode not in (0, 124) if status is None else done.returncode == status
        assert is_expected, done.stdout[-3000:] + done.stderr
        return done

    return Site(sh, "viewfs://site/store")


class TestOnLocalMount(PosixChecks):
    SEEDS = (1, 2)
    CALLS = 400

    @pytest.fixture
    def flags(self):
        return "-O0"

    def test_what_hdfs_cannot_serve_fails_with_a_cause(self, site, folder):
        done = site.python(UNSERVED, folder)
        assert done.stdout.replace("\n", " ") == "EINVAL EINVAL EPERM EPERM EPERM EINVAL ENOTSUP EXDEV ENOSYS ENOSYS "
        assert len(done.stderr.splitlines()) == 7
        assert ":out.dat: HDFS has no working directory" in done.stderr

    def test_a_close_publishes_although_a_child_has_the_descriptor(self, site, folder):
        assert site.python(WITH_WORKER, f"{folder}/f").stdout == "data\n"

    def test_a_local_path_that_shares_its_end_with_a_name_stays_local(self, site, folder, local):
        # The linker makes one string of the two.
        source = 'int main() { return access("viewfs:/store", F_OK) || access("/store", F_OK) == 0; }'
        site.sh(f"echo '{source}' | mpicc -O2 -include unistd.h -Wl,--no-as-needed -x c - -o {local}/program")
        site.run(f"{local}/program")

    def test_what_would_go_astray_fails_the_program(self, site, folder, local):
        site.run(f"seq 300000 >{folder}/f; tar cf {local}.tar {folder}/f; echo new >>{folder}/f")
        assert "relative to a local directory" in site.run(f"tar xf {local}.tar -C {local}", status=2).stderr
        assert "no wide characters" in site.run(f"rev {folder}/f", status=1).stderr
        appending = f"MPILOC_COPY_LIMIT=1 python -c 'import ctypes, os; {APPEND_CARELESSLY}' {folder}/f"
        assert "needs a local copy" in site.run(appending, status=1).stderr
        assert site.content(f"{folder}/f").endswith("300000\nnew\n")

    def test_mpi_file_open_refuses_a_relative_name(self, site, local):
        assert site.python(RELATIVE).stdout == "True True\n"


def test_other_paths_need_no_server(site):
    """None could start here."""
    done = site.run("export MPILOC_PYTHON=/missing; mkdir -p d/e; echo x >d/hdfs:f; cat d/hdfs:f; rm -r d; ! ls hdfs:/")
    assert (done.stdout, done.stderr.count("there is no /missing")) == ("x\n", 1)


def test_a_local_directory_with_a_schemes_name_is_never_taken_for_it(site):
    site.run("mkdir -p viewfs://site/store/kept")
    site.sh("mkdir -p stray/viewfs:/store/kept")
    done = site.run("cd stray; rm -r * */*/*", status=1)
    assert done.stderr.count("could be on HDFS or in the working directory: remove or rename ./viewfs:") >= 2
    site.run("rm -r stray; test -d viewfs://site/store/kept")
