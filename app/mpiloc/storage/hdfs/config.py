"""Hadoop's settings, from the folder where every Hadoop client looks."""

import os
import re
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit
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

    def namenodes(self, authority: str) -> list[tuple[str, int]]:
        """The host and the port of the NameNode, or of each NameNode of a name service."""
        addresses = (
            self.get(f"dfs.namenode.rpc-address{suffix}") if suffix else authority
            for suffix in self._suffixes(authority)
        )
        try:
            return [(at.hostname or "", at.port or 8020) for at in (urlsplit(f"//{address}") for address in addresses)]
        except ValueError as error:
            raise MpilocError(f"hdfs://{authority}: {error}") from None

    def web_urls(self, authority: str) -> list[str]:
        """Their web servers: on their own hosts, since the setting is often 0.0.0.0."""
        scheme, default = (
            ("https", ":9871") if self.get("dfs.http.policy").upper() == "HTTPS_ONLY" else ("http", ":9870")
        )
        settings = [self.get(f"dfs.namenode.{scheme}-address{suffix}", default) for suffix in self._suffixes(authority)]
        return [
            f"{scheme}://{f'[{host}]' if ':' in host else host}:{setting.rpartition(':')[2]}"
            for (host, _), setting in zip(self.namenodes(authority), settings, strict=True)
        ]

    def _suffixes(self, authority: str) -> list[str]:
        members = self.get(f"dfs.ha.namenodes.{authority}").replace(",", " ").split()
        return [f".{authority}.{member}" for member in members] or [""]

    def client_settings(self) -> dict[str, str]:
        """Unless the site says otherwise, give up on a silent server in seconds, where Hadoop would wait minutes."""
        return {name: value for name, value in _IMPATIENT.items() if name not in self._values}

    @cached_property
    def umask(self) -> int:
        """Hadoop takes the bits to clear in octal, or those to keep as in `u=rwx,g=rx,o=`."""
        text = self.get("fs.permissions.umask-mode", "022")
        if re.fullmatch(r"0?[0-7]{3}", text):
            return int(text, 8)
        clauses = [re.fullmatch(r"\s*([ugoa]*)([-+=])([rwx]*)\s*", clause) for clause in text.split(",") if clause]
        if not (clauses and all(clauses)):
            raise MpilocError(f"fs.permissions.umask-mode is {text!r}; write it like 022 or u=rwx,g=rx,o=")
        kept = 0
        for whose, operator, rights in (clause.groups() for clause in clauses if clause):
            scope = sum({0o700 >> 3 * "ugo".index(letter) for letter in (whose or "a").replace("a", "ugo")})
            bits = scope & sum({0o444 >> "rwx".index(letter) for letter in rights})
            kept = {"+": kept | bits, "-": kept & ~bits, "=": kept & ~scope | bits}[operator]
        return 0o777 & ~kept

    def replica_folders(self) -> list[Path]:
        """Where this host's DataNode keeps its replicas; nowhere unless direct reads are switched on."""
        if self.get("mpiloc.read.direct").lower() != "true":
            return []
        listed = self.get("dfs.datanode.data.dir", "${hadoop.tmp.dir}/dfs/data").split(",")
        return [Path(re.sub(r"^(\[\w+\])?\s*(file:(//)?)?", "", folder.strip())) for folder in listed]
