"""Hadoop's settings, and the launchers' variables."""

import os
from unittest.mock import patch

import pytest

from mpiloc import MpilocError
from mpiloc.cli.hosts import slots_in
from mpiloc.cli.launch import mpiexec
from mpiloc.storage import Location
from mpiloc.storage.hdfs.config import HadoopConfig

INCLUDE = '<xi:include xmlns:xi="http://www.w3.org/2001/XInclude" href="{}">{}</xi:include>'


def setting(name, value, more=""):
    return f"<property><name> {name}</name><value>{value}</value>{more}</property>"


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    return lambda name, *parts: (tmp_path / name).write_text(f"<configuration>{''.join(parts)}</configuration>")


def test_includes_finals_and_empty_values(write):
    write("more.xml", setting("a", "included"), setting("b", "included"))
    fallback = INCLUDE.format("none.xml", f"<xi:fallback>{setting('d', 'fallback')}</xi:fallback>")
    write("core-site.xml", INCLUDE.format("more.xml", ""), setting("c", "final", "<final>true</final>"), fallback)
    write("hdfs-site.xml", setting("a", ""), setting("b", "\n later\n"), setting("c", "later"))
    assert list(map(HadoopConfig().get, "abcd")) == ["included", "later", "final", "fallback"]


@pytest.mark.parametrize(("href", "phrase"), [("none.xml", "is no file"), ("core-site.xml", "includes itself")])
def test_a_bad_include(write, href, phrase):
    write("core-site.xml", INCLUDE.format(href, ""))
    with pytest.raises(MpilocError, match=phrase):
        HadoopConfig()


@pytest.mark.parametrize(
    ("value", "filled"),
    [
        ("${env.SET}/${other}", "x/y"),
        ("${env.EMPTY:-d}${env.EMPTY-e}${env.UNSET-f}", "df"),
        ("${env.UNSET}${unknown}", "${env.UNSET}${unknown}"),
        ("${${pointer}}", "y"),
        ("${user.name}", "me"),
        ("${value}", "${value}"),
    ],
)
def test_references(write, monkeypatch, value, filled):
    for name, text in {"SET": "x", "EMPTY": "", "LOGNAME": "me"}.items():
        monkeypatch.setenv(name, text)
    write("core-site.xml", setting("value", value), setting("other", "y"), setting("pointer", "other"))
    assert HadoopConfig().get("value") == filled


def test_the_socket_of_short_circuit_reads(write):
    socket = setting("dfs.domain.socket.path", "/run/dn._PORT"), setting("dfs.datanode.address", "0.0.0.0:1019")
    write("hdfs-site.xml", *socket)
    assert HadoopConfig().datanode_socket() is None
    write("hdfs-site.xml", *socket, setting("dfs.client.read.shortcircuit", "TRUE"))
    assert HadoopConfig().datanode_socket() == "/run/dn.1019"


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("viewfs:///user/me/*.txt", "hdfs://one/homes/me/*.txt"),
        ("viewfs://all/data/logs", "hdfs://two:8020/"),
        ("viewfs:/users/../users/x", "hdfs://rest/users/x"),
        ("viewfs:///data", "spans the mounts"),
        ("viewfs:///d*/logs", "spans the mounts"),
        ("viewfs:///cloud/x", "is mounted on s3a://bucket"),
        ("viewfs://other/x", "is under no mount"),
    ],
)
def test_viewfs(write, url, expected):
    mounts = {"./user": "hdfs://one/homes", "./data/logs/": "hdfs://two:8020/", "./cloud": "s3a://bucket"}
    links = (
        setting(f"fs.viewfs.mounttable.all.link{at}", to) for at, to in (mounts | {"Fallback": "hdfs://rest/"}).items()
    )
    write("core-site.xml", setting("fs.defaultFS", "viewfs://all"), *links)
    try:
        assert str(Location.parse(url)) == expected
    except MpilocError as error:
        assert expected in str(error)


def test_slots_are_counted_in_both_notations(tmp_path):
    (tmp_path / "hosts").write_text("a\nb:2 # two\nc slots=3 max_slots=9\na\n")
    assert slots_in(str(tmp_path / "hosts")) == {"a": 2, "b": 2, "c": 3}


@pytest.mark.parametrize("variable", ["NO_SCHEDULER", "SLURM_JOB_ID", "LSB_MCPU_HOSTS", "PE_HOSTFILE"])
def test_only_ssh_gets_sshs_options(tmp_path, variable):
    (tmp_path / "hosts").write_text("a\n")
    with patch.dict(os.environ, {variable: "1"}):
        mpiexec(None, str(tmp_path / "hosts"))
        assert ("HYDRA_LAUNCHER_EXTRA_ARGS" in os.environ) == (variable == "NO_SCHEDULER")


def test_a_federated_namenode_has_its_own_web_port_and_the_default_folder_is_filled_in(write):
    settings = {"rpc-address.b": "h:8021", "http-address.b": "h:9871", "http-address": "0.0.0.0:50070"}
    write(
        "hdfs-site.xml",
        *(setting(f"dfs.namenode.{name}", value) for name, value in settings.items()),
        setting("mpiloc.read.direct", "true"),
        setting("hadoop.tmp.dir", "/var/hadoop"),
    )
    assert [HadoopConfig().web_urls(at) for at in ("h:8021", "h")] == [["http://h:9871"], ["http://h:50070"]]
    assert list(map(str, HadoopConfig().replica_folders())) == ["/var/hadoop/dfs/data"]
