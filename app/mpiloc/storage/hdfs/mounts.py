"""ViewFs: a table of mounts, which the client alone knows."""

import posixpath
import re

from mpiloc.errors import MpilocError
from mpiloc.storage.hdfs.config import HadoopConfig
from mpiloc.storage.schemes import normalised


def is_mount_point(url: str) -> bool:
    """Tell whether a `viewfs:` URL names a whole mount, under any table."""
    path = posixpath.normpath("/" + re.sub(r"^viewfs:(//[^/]*)?/*", "", url, flags=re.IGNORECASE))
    links = (key.partition(".link.")[2] for key in HadoopConfig().below("fs.viewfs.mounttable."))
    return path in ("/", *(link.rstrip("/") for link in links))


def mounted_url(cluster: str, path: str) -> str:
    """Give the URL that `viewfs://cluster/path` stands for. Raise MpilocError unless it lies within one mount."""
    path = normalised(path)
    config = HadoopConfig()
    url = f"viewfs://{cluster}{path}"
    default = re.fullmatch(r"viewfs://([^/]+)/?", config.default_file_system)
    name = cluster or (default[1] if default else config.get("fs.viewfs.mounttable.default.name.key", "default"))
    table = config.below(f"fs.viewfs.mounttable.{name}.")
    links = {key.removeprefix("link.").rstrip("/"): to for key, to in table.items() if key.startswith("link./")}
    if other := next((key for key in table if re.match(r"link(Regex|Nfly|Merge\.)", key)), None):
        raise MpilocError(f"{url}: mpiloc does not know mounts like {other}; name the path with hdfs://")
    # A directory or a glob above a mount would be read without the files of that mount.
    above = re.split(r"/[^/]*[*?\[{]", path)[0].rstrip("/")
    if within := [mount for mount in links if mount.startswith(above + "/")]:
        raise MpilocError(f"{url} spans the mounts of viewfs; name a path within one, such as {min(within)}")
    mounts = links | ({"": root} if (root := table.get("linkMergeSlash") or table.get("linkFallback")) else {})
    if not (holders := [mount for mount in mounts if f"{path}/".startswith(f"{mount}/")]):
        raise MpilocError(f"{url} is under no mount: see fs.viewfs.mounttable.{name} in HADOOP_CONF_DIR")
    target = mounts[mount := max(holders, key=len)]
    if not target.startswith(("hdfs:", "file:")):
        raise MpilocError(f"{url} is mounted on {target}, which is neither hdfs:// nor file://")
    return f"{target.removesuffix('/')}/{path.removeprefix(mount).lstrip('/')}"
