"""Hadoop's settings, from the folder where every Hadoop client looks."""

import os
import re
from pathlib import Path
from xml.etree import ElementTree

from mpiloc.errors import MpilocError

_IMPATIENT = {
    "dfs.client.socket-timeout": "8000",
    "dfs.client.failover.max.attempts": "8",
    "dfs.client.failover.sleep.max.millis": "2000",
}


class HadoopConfig:
    def __init__(self) -> None:
        self._values = {"hadoop.tmp.dir": "/tmp/hadoop-${user.name}", "user.name": os.environ.get("USER", "")}
        home = os.environ.get("HADOOP_HOME")
        folder = os.environ.get("HADOOP_CONF_DIR") or (home and f"{home}/etc/hadoop")
        for file in (Path(folder, "core-site.xml"), Path(folder, "hdfs-site.xml")) if folder else ():
            if file.exists():
                self._load(file)

    def _load(self, file: Path) -> None:
        try:
            root = ElementTree.parse(file).getroot()
        except ElementTree.ParseError as error:
            raise MpilocError(f"{file}: {error}") from None
        for setting in root.iter("property"):
            self._values[setting.findtext("name", "").strip()] = setting.findtext("value", "").strip()

    def get(self, name: str, default: str = "") -> str:
        """Give a value, with its `${other.name}` references filled in."""
        value = self._values.get(name, default)
        for _ in range(20):  # Hadoop's own limit, which ends a cycle
            value = re.sub(r"\$\{([^}]+)\}", lambda match: self._values.get(match[1], match[0]), value)
        return value

    def default_authority(self) -> str:
        match = re.fullmatch(r"hdfs://([^/]+)/?", self.get("fs.defaultFS"))
        if match is None:
            raise MpilocError(
                "hdfs:/// needs a default file system: point HADOOP_CONF_DIR at a core-site.xml that sets "
                "fs.defaultFS, or write hdfs://host:port/path"
            )
        return match[1]

    def web_urls(self, authority: str) -> list[str]:
        """The web server of the NameNode, or of each NameNode of a name service."""
        scheme, default_port = (
            ("https", 9871) if self.get("dfs.http.policy").upper() == "HTTPS_ONLY" else ("http", 9870)
        )
        members = filter(None, map(str.strip, self.get(f"dfs.ha.namenodes.{authority}").split(",")))
        urls = []
        for suffix in [f".{authority}.{member}" for member in members] or [""]:
            rpc = self.get(f"dfs.namenode.rpc-address{suffix}") if suffix else authority
            web = self.get(f"dfs.namenode.{scheme}-address{suffix}", f":{default_port}")
            # On the NameNode's own host, since the setting is often 0.0.0.0.
            urls.append(f"{scheme}://{re.sub(r':[0-9]+$', '', rpc)}:{web.rpartition(':')[2]}")
        return urls

    def client_settings(self) -> dict[str, str]:
        """Unless the site says otherwise, give up on a silent server in seconds, where Hadoop would wait minutes."""
        return {name: value for name, value in _IMPATIENT.items() if name not in self._values}

    def replica_folders(self) -> list[Path]:
        """Where this host's DataNode keeps its replicas; nowhere unless direct reads are switched on."""
        if self.get("mpiloc.read.direct").lower() != "true":
            return []
        listed = self.get("dfs.datanode.data.dir", "${hadoop.tmp.dir}/dfs/data").split(",")
        return [Path(re.sub(r"^(\[\w+\])?\s*(file:(//)?)?", "", folder.strip())) for folder in listed]
