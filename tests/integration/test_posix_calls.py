"""The POSIX calls on HDFS, and the libraries and tools that mix them with MPI-IO."""

import re

import pytest

from tests.posix_checks import PosixChecks, Site


@pytest.fixture(scope="module")
def site(cluster):
    return Site(cluster.sh, "hdfs:///posix")


class TestOnHdfs(PosixChecks):
    SEEDS = (3, 4)
    CALLS = 14

    def test_mkdir_p_takes_a_name_with_a_host(self, site, local):
        site.run(f"mkdir -p hdfs://namenode:8020/posix/{local}/a hdfs://namenode/posix/{local}/b")
        assert site.run(f"ls {site.top}/{local}; ! test -e hdfs:///namenode").stdout == "a\nb\n"

    def test_a_file_that_is_created_read_only_gets_its_bytes(self, site, folder):
        # The testbed's own user is a superuser.
        as_guest = f"chmod 777 {folder}; export HADOOP_USER_NAME=guest; f={folder}/f"
        done = site.run(f"{as_guest}; bash -c 'umask 277; echo secret >$0' $f; stat -c %a $f; ! /bin/echo >>$f")
        assert (done.stdout, site.content(f"{folder}/f")) == ("400\n", "secret\n")

    def test_fortran_restarts(self, site, folder, local):
        site.sh(f"gfortran programs/pmpi/restart.f90 -o {local}/restart")
        site.run(f"{local}/restart {folder}; {local}/restart {folder}")
        assert [site.content(f"{folder}/{name}") for name in ("state", "log")] == ["step 02\n", "1\n2\n"]

    def test_pnetcdf_creates_appends_and_reads_and_so_does_ncdump(self, site, folder, local):
        # netCDF takes a name with // for a URL.
        path = f"{folder}/a.nc".replace("///", "/")
        site.sh(f"mpicc -Wall -Werror programs/pmpi/records.c -lpnetcdf -o {local}/records")
        # PnetCDF removes it by a name that lacks the scheme.
        site.run(f"seq 10000 >{path}")
        for action in ("create", "append", "read"):
            done = site.sh(f"mpiloc exec -n 4 {local}/records {path} {action}")
        assert (done.stdout, done.stderr) == ("4 records\n", "")
        assert site.run(f"! grep -a 9999 {path}").stdout == ""
        values = site.run(f"ncdump {path}").stdout.partition("data:")[2]
        assert list(map(int, re.findall(r"\d+", values))) == list(range(4 * 4 * 3))

    def test_hdf5s_tools_read_what_four_ranks_wrote(self, site, folder, local):
        site.sh(f"cd {local} && h5pcc -shlib ../programs/pmpi/parallel_hdf5.c -o parallel_hdf5")
        outputs = []
        for path in (f"{folder}/a.h5".replace("///", "/"), f"{local}/a.h5"):
            site.sh(f"mpiloc exec -n 4 {local}/parallel_hdf5 {path} create")
            outputs.append(site.run(f"h5ls {path}; h5dump {path} | tail -n +2; ncdump -h {path}").stdout)
        assert outputs[0] == outputs[1]
        assert 'DATASET "compressed"' in outputs[0]
