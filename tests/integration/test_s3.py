"""`s3://`, against MinIO on loopback."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
from contextlib import suppress

import httpx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

from tests.support import CHECKOUT, MPILOC, mpiexec, read_counts, run, started, wait_until

INSTALLED = CHECKOUT / "build/minio"
BOOK = b"to be or not\n" * 200_000
WRONG_KEY = {"AWS_SECRET_ACCESS_KEY": "wrong"}

READERS = """
import errno, mpiloc, pyarrow.parquet as pq
from mpi4py import MPI
table = mpiloc.parquet("s3://data/table", filter=[("day", "==", 2)])
total = mpiloc.Job(by=["day"], reduce={"total": mpiloc.SUM("n")}).run(table, progress=False).gather()
file = mpiloc.File.Open(MPI.COMM_WORLD, "s3://data/books/a b+%41?.txt")
file.Read_at_all(13 * 100_000 + 3, word := bytearray(2))
file.Close()
if MPI.COMM_WORLD.rank == 0:
    rows = pq.read_table("/table", filesystem=mpiloc.filesystem("s3://data")).num_rows
    print(total, word.decode(), rows, mpiloc.open("s3://data/books/empty").read())
"""

REPLACED = """
import sys, mpiloc
from pyarrow import fs
def put(letter):
    with fs.FileSystem.from_uri("s3://data")[0].open_output_stream("data/changing") as stream:
        stream.write(letter * 2_000_000)
for letter in (b"a", b"b", b"c"):
    put(letter)
    print(set(mpiloc.open("s3://data/changing", cache=sys.argv[1]).read().decode()))
file = mpiloc.open("s3://data/changing")
file.read(1)
put(b"d")
try:
    file.read()
except OSError as error:
    print(error.strerror)
"""


def minio():
    if not shutil.which("minio") and not (INSTALLED / "bin/minio").exists():
        assert shutil.which("micromamba"), "put MinIO's server on PATH, or micromamba to install it with"
        run("micromamba", "create", "-qy", "-p", INSTALLED, "-c", "conda-forge", "minio-server", timeout=280)
    return shutil.which("minio") or INSTALLED / "bin/minio"


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    user, key, top = "tester", secrets.token_hex(16), tmp_path_factory.mktemp("minio")
    own = {"MINIO_ROOT_USER": user, "MINIO_ROOT_PASSWORD": key, "MINIO_BROWSER": "off", "MINIO_UPDATE": "off"}

    def is_ready():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://{address}/minio/health/cluster", trust_env=False).is_success

    command = [minio(), "server", "--quiet", "--address", address, top / "data"]
    with started(command, env=own | {"HOME": str(top)}, stdout=subprocess.DEVNULL):
        wait_until(is_ready, 60)
        with pytest.MonkeyPatch.context() as patch:
            for name in [name for name in os.environ if name.startswith("AWS_")]:
                patch.delenv(name)
            for name, value in {
                "AWS_EC2_METADATA_DISABLED": "true",
                "AWS_ENDPOINT_URL": f"http://{address}",
                "AWS_ACCESS_KEY_ID": user,
                "AWS_SECRET_ACCESS_KEY": key,
                "AWS_CONFIG_FILE": os.devnull,
                "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            }.items():
                patch.setenv(name, value)
            s3 = fs.S3FileSystem(endpoint_override=f"http://{address}", allow_bucket_creation=True)
            s3.create_dir("data")
            for name, data in (("a b+%41?.txt", BOOK), ("more/c.txt", b"to\n"), ("empty", b""), ("_SUCCESS", b"no")):
                with s3.open_output_stream(f"data/books/{name}") as stream:
                    stream.write(data)
            table = pa.table({"day": [1, 2, 2], "n": [1, 10, 100]})
            pq.write_to_dataset(table, "data/table", ["day"], filesystem=s3)
            yield


pytestmark = pytest.mark.usefixtures("settings")


def test_a_job_reads_a_prefix_and_then_its_cache(tmp_path):
    reports = []
    for _ in range(2):
        flags = ("-n", 2, "--overwrite", "--cache=cache", "--report=report")
        run(MPILOC, "wordcount", "s3://data/books", "-o", "out", *flags, cwd=tmp_path)
        assert read_counts(tmp_path / "out") == {b"to": 200_001, b"be": 200_000, b"or": 200_000, b"not": 200_000}
        report = json.loads((tmp_path / "report").read_text())
        reports.append([report[f"{kind}_bytes"] for kind in ("local", "remote", "cache")])
    assert reports == [[0, len(BOOK) + 3, 0], [0, 0, len(BOOK) + 3]]
    refused = run(MPILOC, "wordcount", "s3://data/books", "-o", "new", *flags, cwd=tmp_path, status=1, env=WRONG_KEY)
    assert "ACCESS_DENIED" in refused.stderr


def test_tables_files_and_pyarrow_read_it():
    assert run(*mpiexec(2), "-c", READERS).stdout == "[{'day': 2, 'total': 110}] be 3 b''\n"


def test_an_object_that_is_replaced_is_never_stale_or_mixed(tmp_path):
    *letters, error = run(sys.executable, "-c", REPLACED, tmp_path).stdout.splitlines()
    assert (letters, "was replaced" in error) == (["{'a'}", "{'b'}", "{'c'}"], True)


def test_the_commands_read_and_refuse_to_write(tmp_path):
    listed = run(MPILOC, "ls", "s3://data/books/*/*.txt", "s3://data").stdout.splitlines()
    assert {"s3://data/books/more/c.txt", "s3://data/table"} <= {line.split()[-1] for line in listed}
    assert run(MPILOC, "du", "-s", "s3://data/books").stdout.split()[0] == str(len(BOOK) + 5)
    run(MPILOC, "copy", "s3://data/books", tmp_path / "books")
    assert (tmp_path / "books/a b+%41?.txt").read_bytes() == BOOK
    for command in (("rm", "s3://data/books/empty"), ("wordcount", tmp_path, "-o", "s3://data/out")):
        assert "only reads s3://" in run(MPILOC, *command, status=1).stderr
    for url, cause in (("s3://data/none", "No such file"), ("s3://key:secret@data/f", "names no bucket")):
        said = run(MPILOC, "cat", url, status=1).stderr
        assert (cause in said, "secret" in said) == (True, False)
