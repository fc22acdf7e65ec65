"""Paths, host names, sizes and Hadoop's settings."""

import socket
from pathlib import Path

import pytest

from mpiloc.errors import MpilocError
from mpiloc.sizes import parse_size
from mpiloc.storage import HostNames, Location
from mpiloc.storage.hdfs.config import HadoopConfig


@pytest.mark.parametrize(
    ("url", "origin", "path"),
    [
        ("hdfs:///a/b/", "hdfs://", "/a/b"),
        ("hdfs:/a", "hdfs://", "/a"),
        ("hdfs://nn:8020//a%20b/q?#", "hdfs://nn:8020", "/a%20b/q?#"),
        ("file:///tmp/50%", "", "/tmp/50%"),
        ("a:b", "", f"{Path.cwd()}/a:b"),
    ],
)
def test_paths(url, origin, path):
    assert Location.parse(url) == Location(origin, path)


@pytest.mark.parametrize(
    ("url", "advice"),
    [("hdfs://name", "hdfs:///name"), ("file://tmp/x", "file:///tmp/x"), ("gs://b/k", "not supported"), ("", "empty")],
)
def test_bad_paths(url, advice):
    with pytest.raises(MpilocError, match=advice):
        Location.parse(url)


@pytest.mark.parametrize(
    ("rank_host", "datanode", "address", "spelled"),
    [
        ("n1", "n1.lab.test", "192.0.2.1", "n1"),
        ("N1.lab.test", "n1", "192.0.2.1", "N1.lab.test"),
        ("n1", "192.0.2.7", "192.0.2.7", "n1"),
        (socket.gethostname(), "localhost", "127.0.0.1", socket.gethostname()),
        ("n1.lab.test", "n1.other.test", "192.0.2.1", "n1.other.test"),
        ("n1", "n10", "192.0.2.1", "n10"),
    ],
)
def test_hosts_are_spelled_as_the_ranks_spell_them(rank_host, datanode, address, spelled, monkeypatch):
    # A test cannot add a name to this machine's DNS.
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: [(0, 0, 0, "", ("192.0.2.7", 0))])
    assert HostNames([rank_host]).spell(datanode, address) == spelled


@pytest.mark.parametrize(
    ("text", "size"), [("4096", 4096), ("64MiB", 64 << 20), ("2 GB", 2 * 10**9), ("1.5k", 1536), (7, 7)]
)
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["", "-1", "MiB", "1,5MiB", "1e3", "5 bits"])
def test_bad_sizes(text):
    with pytest.raises(ValueError, match="not a size"):
        parse_size(text)


def test_settings_come_from_hadoop_conf_dir(tmp_path, monkeypatch):
    settings = {
        "fs.defaultFS": "hdfs://nn:9000/",
        "dfs.namenode.http-address": "0.0.0.0:50070",
        "root": "/disk",
        "dfs.datanode.data.dir": "[SSD]file://${root}1,\n ${root}2",
        "mpiloc.read.direct": "true",
    }
    properties = "".join(
        f"<property><name>{name}</name><value>{value}</value></property>" for name, value in settings.items()
    )
    (tmp_path / "hdfs-site.xml").write_text(f"<configuration>{properties}</configuration>")
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    config = HadoopConfig()
    assert config.default_authority() == "nn:9000"
    assert config.web_urls("nn:9000") == ["http://nn:50070"]
    assert config.replica_folders() == [Path("/disk1"), Path("/disk2")]
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path / "none"))
    assert HadoopConfig().replica_folders() == []
    with pytest.raises(MpilocError, match="HADOOP_CONF_DIR"):
        HadoopConfig().default_authority()


@pytest.mark.parametrize(
    ("text", "umask"), [("077", 0o077), ("0027", 0o027), ("u=rwx,g=rx,o=", 0o027), ("a=rx,u+w", 0o022), ("77", None)]
)
def test_the_umask_in_both_of_hadoops_forms(text, umask, tmp_path, monkeypatch):
    setting = f"<property><name>fs.permissions.umask-mode</name><value>{text}</value></property>"
    (tmp_path / "core-site.xml").write_text(f"<configuration>{setting}</configuration>")
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    if umask is None:
        with pytest.raises(MpilocError, match="like 022"):
            _ = HadoopConfig().umask
    else:
        assert HadoopConfig().umask == umask
