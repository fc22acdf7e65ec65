"""A replacement changes the rows, and nothing else. One rank, so that errors raise.

A `case_` holds on any storage, a `local_` only on a mounted one, and an `hdfs_` only on HDFS.
"""

import os
import sys
from pathlib import Path
from subprocess import run
from unittest.mock import patch

import outputs
import pytest
from handles import DATA, WRITE, opened
from outputs import access_of, days_in, kept_in, mode, set_acl, warned, write_days, write_output
from resident import load, names_in, raises, store

import mpiloc
from mpiloc.apps.copy import copy_in_parallel

FOR_BOB = "user::rw-,user:1001:r--,group::---,mask::r--,other::---"
DIRECTORY_FOR_BOB = "user::rwx,user:1001:r-x,group::---,mask::r-x,other::---"
TEAM = "user::rwx,group::rwx,other::r-x,default:user::rwx,default:group::rwx,default:other::r-x"
BOB_BY_DEFAULT = ",".join([DIRECTORY_FOR_BOB, *(f"default:{entry}" for entry in DIRECTORY_FOR_BOB.split(","))])
# As Lustre 2.17 gave them after `lfs setstripe -c 2 -S 128K`, for a directory, and in its first 32 bytes for a file.
DIRECTORY_LAYOUT = bytes.fromhex("d00bd10b0100000000000000000000000000000000000000000002000200ffff")
FILE_LAYOUT = bytes.fromhex("d00bd10b0100000008000000000000000104000002000000000002000200ffff")


def ways_to_replace(file):
    """Each gives the file the content b"y" and on."""
    store(source := file.parent.parent / "source", b"y")

    def through_file(**hints):
        fh = opened(file, WRITE, **hints)
        fh.Write(b"y")
        fh.Close()

    def update():
        with mpiloc.open(str(file), "w+b") as opened_file:
            opened_file.write(b"y")

    yield lambda: store(file, b"y")
    yield lambda: copy_in_parallel(str(source), str(file))
    yield through_file
    yield lambda: through_file(write_mode="HFLUSH")
    yield update


def ask(location, method, operation, **arguments):
    response = location.fs._web._call(method, location.path, operation, **arguments)
    return next(iter(response.json().values())) if method == "GET" else None


def status(location):
    return ask(location, "GET", "GETFILESTATUS")


def test_a_files_acl_survives(folder):
    store(file := folder / "d/f", b"x")
    set_acl(file, FOR_BOB)
    before = access_of(file)
    for replace in ways_to_replace(file):
        replace()
        assert (access_of(file), load(file)) == (before, b"y")


def test_a_file_without_an_acl_gains_none(folder):
    store(file := folder / "d/f", b"x")
    before = access_of(file)
    set_acl(file.parent, BOB_BY_DEFAULT)
    for replace in ways_to_replace(file):
        replace()
        assert access_of(file) == before


def test_the_acls_of_an_output_and_its_parts_survive(folder):
    out = folder / "out"
    write_output(out, "old", report=str(out / "report"))
    acls = {out: DIRECTORY_FOR_BOB, out / "part-00000": FOR_BOB, out / "report": FOR_BOB}
    for location, acl in acls.items():
        set_acl(location, acl)
    before = list(map(access_of, acls))
    write_output(out, report=str(out / "report"))
    assert (list(map(access_of, acls)), load(out / "part-00000")) == (before, b"new\n")


def test_each_partition_keeps_its_own_acl(folder):
    table = folder / "t"
    write_days(table, ["mon", "tue"], "old")
    set_acl(table / "day=tue", BOB_BY_DEFAULT)
    store(table / "day=tue/_model", b"")
    before = [access_of(table / name) for name in ("day=mon", "day=tue", "day=tue/_model")]
    table.fs.remove((table / "day=tue/_model").path)
    for overwrite in ("partitions", "all", True):
        write_days(table, ["mon", "tue"], "new", overwrite)
        assert [access_of(table / name) for name in ("day=mon", "day=tue", "day=tue/part-00000.parquet")] == before


def test_a_default_acl_takes_the_umasks_place(folder):
    team = folder / "team"
    write_output(team / "old")
    for directory in (team, team / "old"):
        set_acl(directory, TEAM)
    write_output(team / "old")
    write_days(team / "new/t", ["mon"], "new")
    copy_in_parallel(str(team / "new"), str(team / "copy"))
    for name in ("new", "new/t", "new/t/day=mon", "old", "copy/t/day=mon"):
        assert mode(team / name) == 0o775, name
    for name in ("new/t/_SUCCESS", "new/t/day=mon/part-00000.parquet", "old/part-00000", "copy/t/_SUCCESS"):
        assert mode(team / name) == 0o664, name
    for write in ways_to_replace(team / "f"):
        write()
        assert mode(team / "f") == 0o664
        team.fs.remove((team / "f").path)


def test_a_copied_file_inherits_from_its_own_directory(folder):
    for name in ("source/team/f", "source/f", "target/team/_other"):
        store(folder / name, b"x")
    set_acl(folder / "target/team", TEAM)
    copy_in_parallel(str(folder / "source"), str(folder / "target"))
    assert (mode(folder / "target/team/f"), mode(folder / "target/f")) == (0o664, mode(folder / "source/f"))


def test_what_is_kept_is_no_more_open_than_it_was(folder):
    store(folder / "t/day=mon/secret", b"x")
    folder.fs.set_permission((folder / "t").path, 0o700)
    with warned():
        write_output(folder / "t/day=mon")
    assert mode(folder / kept_in(folder)) == 0o700


def test_private_rows_stay_private(folder):
    for name in ("hive/day=mon/000000_0", "flat/a.parquet", "file", "closed/day=mon/a.parquet"):
        store(folder / name, b"x")
        folder.fs.set_permission((folder / name).path, 0o644 if name.startswith("closed") else 0o600)
    folder.fs.set_permission((folder / "closed/day=mon").path, 0o700)
    with warned():
        write_days(folder / "hive", ["mon"], "new", "partitions")
        for name in ("flat", "file"):
            write_days(folder / name, ["mon"], "new", "all")
        write_days(folder / "closed", ["mon"], "new", "all", partition_by=None)
    folders = ("hive/day=mon", "flat/day=mon", "file/day=mon", "closed")
    assert [mode(folder / name / "part-00000.parquet") for name in folders] == [0o600] * 4


@pytest.mark.local
def test_extended_attributes_survive(folder):
    write_output(folder / "out")
    store(folder / "f", b"x")
    for name in ("out", "f"):
        os.setxattr((folder / name).path, "user.origin", b"survey")
    write_output(folder / "out")
    store(folder / "f", b"y")
    assert [os.getxattr((folder / name).path, "user.origin") for name in ("out", "f")] == [b"survey"] * 2


@pytest.mark.local
def test_a_lustre_layout_survives(folder):
    """No Lustre runs here. A user's attribute stands for its layout, and likewise can be set only before `open`."""
    attribute, unopened = "user.layout-of-lustre", set()
    mknod, setxattr = os.mknod, os.setxattr

    def set_layout(path, name, value):
        if name != attribute or path in unopened or Path(path).is_dir():
            setxattr(path, name, value)

    write_output(folder / "out")
    store(file := folder / "d/f", b"x")
    setxattr((folder / "out").path, attribute, DIRECTORY_LAYOUT)
    setxattr(file.path, attribute, FILE_LAYOUT)
    with (
        patch("mpiloc.storage.lustre.striping.LAYOUT_ATTRIBUTE", attribute),
        patch("mpiloc.storage.posix.attributes.LAYOUT_ATTRIBUTE", attribute),
        patch("os.mknod", lambda path, mode: (mknod(path, mode), unopened.add(path))),
        patch("os.setxattr", set_layout),
    ):
        layouts_at_start = []

        def look():
            (staged,) = Path(folder.path).glob(".out.staging-*/new")
            layouts_at_start.append(os.getxattr(staged, attribute))

        write_output(folder / "out", meanwhile=look)
        assert [os.getxattr((folder / "out").path, attribute), *layouts_at_start] == [DIRECTORY_LAYOUT] * 2
        for replace in ways_to_replace(file):
            replace()
            assert (os.getxattr(file.path, attribute), load(file)) == (FILE_LAYOUT, b"y")


@pytest.mark.local
def test_all_is_on_disk_before_the_old_version_goes(folder):
    """What a crash would leave is what was synced: an inode's data, and a directory's names as they were then."""
    synced, fsync, unlink, checked = {}, os.fsync, os.unlink, []

    def noting(descriptor):
        fsync(descriptor)
        path = Path(f"/proc/self/fd/{descriptor}")
        synced[path.stat().st_ino] = state(path)

    def state(path):
        if not path.is_dir():
            return path.read_bytes()
        return {at.name: at.stat().st_ino for at in path.iterdir() if not at.name.startswith(".")}

    def checking(path, **options):
        if Path(path).name.startswith("part-"):
            top = Path(folder.path, "t")
            for at in (top, *(at for at in top.rglob("*") if not at.name.startswith("."))):
                assert synced.get(at.stat().st_ino) == state(at), at
            checked.append(synced[top.parent.stat().st_ino] == state(top.parent))
        unlink(path, **options)

    with patch("os.fsync", noting), patch("os.unlink", checking):
        for overwrite in (False, "partitions", "all"):
            write_days(folder / "t", ["mon", "tue"], str(overwrite), overwrite)
        assert checked == [True] * 4
        store(file := folder / "d/f", b"x")
        for replace in ways_to_replace(file):
            synced.clear()
            replace()
            for at in (Path(file.path), Path(file.parent.path)):
                assert synced.get(at.stat().st_ino) == state(at), at


@pytest.mark.hdfs
def test_policies_and_attributes_survive(folder):
    folder.fs._web._call("PUT", "/", "ENABLEECPOLICY", ecpolicy="XOR-2-1-1024k")
    out, table = folder / "out", folder / "t"
    write_output(out, "old")
    write_days(table, ["mon", "tue"], "old")
    for directory in (out, table / "day=tue"):
        ask(directory, "PUT", "SETECPOLICY", ecpolicy="XOR-2-1-1024k")
        ask(directory, "PUT", "SETSTORAGEPOLICY", storagepolicy="ALL_SSD")
        ask(directory, "PUT", "SETXATTR", flag="CREATE", **{"xattr.name": "user.origin", "xattr.value": "0x01"})
    write_output(out)
    write_days(table, ["mon", "tue"], "new", True)
    for part in (out / "part-00000", table / "day=tue/part-00000.parquet"):
        assert status(part)["ecPolicy"] == status(part.parent)["ecPolicy"] == "XOR-2-1-1024k"
        assert ask(part, "GET", "GETSTORAGEPOLICY")["name"] == "ALL_SSD"
        assert ask(part.parent, "GET", "GETXATTRS", encoding="hex") == [{"name": "user.origin", "value": "0x01"}]
    assert "ecPolicy" not in status(table / "day=mon/part-00000.parquet")
    assert (load(out / "part-00000"), days_in(table)) == (b"new\n", [("mon", "new"), ("tue", "new")])
    # And the reverse: replication, in a directory that is erasure-coded.
    write_output(out / "_plain")
    ask(out / "_plain", "PUT", "SETECPOLICY", ecpolicy="replication")
    write_output(out / "_plain")
    assert status(out / "_plain/part-00000")["replication"] == 3


@pytest.mark.hdfs
def test_quotas_and_snapshots_survive(folder):
    out, table, snapped = folder / "out", folder / "t", folder / "snapped"
    for directory in (out, snapped):
        write_output(directory, "old")
    write_days(table, ["mon", "tue"], "old")
    for directory in (out, table / "day=tue"):
        ask(directory, "PUT", "SETQUOTA", namespacequota=50, storagespacequota=2**40)
    ask(snapped, "PUT", "ALLOWSNAPSHOT")
    ask(snapped, "PUT", "CREATESNAPSHOT", snapshotname="s")
    try:
        write_output(snapped)
        assert [load(snapped / name / "part-00000") for name in (".snapshot/s", "")] == [b"old\n", b"new\n"]
    finally:
        ask(snapped, "DELETE", "DELETESNAPSHOT", snapshotname="s")
    write_output(out)
    write_days(table, ["tue"], "new", "all")
    for directory in (out, table / "day=tue"):
        assert ask(directory, "GET", "GETQUOTAUSAGE").items() >= {"quota": 50, "spaceQuota": 2**40}.items()
    ask(out, "PUT", "SETQUOTA", storagespacequota=2**20)
    with raises(OSError, "quota"):
        write_output(out, "too large")
    assert (load(out / "part-00000"), names_in(out)) == (b"new\n", ["_SUCCESS", "part-00000"])
    assert (days_in(table), names_in(folder)) == ([("tue", "new")], ["out", "snapped", "t"])


@pytest.mark.hdfs
def test_a_file_that_leaves_erasure_coding_is_replicated(folder):
    folder.fs._web._call("PUT", "/", "ENABLEECPOLICY", ecpolicy="XOR-2-1-1024k")
    folder.fs.makedirs((folder / "coded").path)
    ask(folder / "coded", "PUT", "SETECPOLICY", ecpolicy="XOR-2-1-1024k")
    for offset in (0, len(DATA)):
        store(folder / "coded/f", DATA)
        folder.fs.rename((folder / "coded/f").path, (folder / "f").path, replace=True)
        fh = opened(folder / "f", WRITE)
        fh.Write_at(offset, b"!")
        fh.Close()
        assert (status(folder / "f")["replication"], "ecPolicy" in status(folder / "f")) == (3, False)
        assert load(folder / "f") == DATA[:offset] + b"!" + DATA[offset + 1 :]


def as_user(user, program, *arguments):
    """Give what a program prints, with its warnings."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PMI", "_MPILOC"))}
    command = [sys.executable, "-c", f"import sys, mpiloc; from outputs import *; {program}", *map(str, arguments)]
    environment |= {"HADOOP_USER_NAME": user, "PYTHONPATH": str(Path(outputs.__file__).parent)}
    done = run(command, env=environment, timeout=60, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return done.stdout + done.stderr


def alices_directory(location):
    """Bob may write in it too."""
    location.fs.makedirs(location.path)
    location.fs.set_owner(location.path, "alice", "team")
    entries = [f"{scope}user:{user}:rwx" for scope in ("", "default:") for user in ("alice", "bob")]
    ask(location, "PUT", "MODIFYACLENTRIES", aclspec=",".join(entries))
    return location


@pytest.mark.hdfs
def test_users_who_are_no_superusers(folder):
    out = alices_directory(folder / "out")
    before = access_of(out)
    for parents_mode, user in ((0o755, "alice"), (0o755, "bob"), (0o777, "bob")):
        folder.fs.set_permission(folder.path, parents_mode)
        assert as_user(user, "write_output(*sys.argv[1:])", out, user) == ""
        assert (load(out / "part-00000"), names_in(out)) == (f"{user}\n".encode(), ["_SUCCESS", "part-00000"])
        assert (access_of(out), out.find().owner, names_in(folder)) == (before, ("alice", "team"), ["out"])


@pytest.mark.hdfs
def test_a_colleagues_replacement_takes_nobodys_access(folder):
    table, file = alices_directory(folder / "t"), folder / "t/_file"
    write = "write_days(sys.argv[1], ['mon'], 'new', 'partitions'); mpiloc.open(sys.argv[2], 'wb').close()"
    as_user("alice", write, table, file)
    ask(file, "PUT", "SETACL", aclspec="user::rw-,user:bob:rw-,user:carol:r--,group::---,other::---")
    before = access_of(table / "day=mon")
    assert as_user("bob", write, table, file) == ""
    assert (access_of(table / "day=mon"), (table / "day=mon").find().owner[0]) == (before, "alice")
    assert access_of(file) == [0o660, ["user:alice:rw-", "user:bob:rw-", "user:carol:r--", "group::---"]]


@pytest.mark.hdfs
def test_others_read_a_table_in_which_a_job_is_staged(folder):
    table, counts = alices_directory(folder / "t"), []
    ask(table, "PUT", "SETQUOTA", namespacequota=1000)
    write_days(table, ["mon"], "old", "partitions")
    count = "import pyarrow.dataset as d; print(d.dataset(sys.argv[1], filesystem=mpiloc.filesystem()).count_rows())"
    write_days(table, ["tue"], "new", "partitions", lambda: counts.append(as_user("carol", count, table.path)))
    assert counts == ["1\n"]


@pytest.mark.hdfs
def test_what_cannot_be_deleted_is_kept_and_blocks_no_later_job(folder):
    folder.fs.set_permission(folder.path, 0o777)
    table = folder / "t"
    write = "write_days(sys.argv[1], sys.argv[3:], 'new', sys.argv[2])"
    as_user("alice", write, table, "all", "mon", "tue", "wed")
    for day, permission in (("mon", 0o755), ("tue", 0o700)):
        folder.fs.set_owner((table / f"day={day}").path, "bob", None)
        folder.fs.set_permission((table / f"day={day}").path, permission)
    assert as_user("alice", write, table, "partitions", "wed") == ""
    assert "is kept in" in as_user("alice", write, table, "all", "thu")
    assert as_user("alice", write, table, "all", "fri") == ""
    assert (days_in(table), names_in(table / kept_in(table))) == ([("fri", "new")], ["day=mon", "day=tue"])
