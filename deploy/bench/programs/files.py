"""files.py QUESTION ARGUMENT...: the lab's small errands on the cluster. It prints the answer as JSON."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from mpiloc.errors import MpilocError
from mpiloc.placement.custom import load_planner
from mpiloc.storage import HostNames, Location, find_files
from mpiloc.storage.hdfs.config import HadoopConfig
from mpiloc.storage.hdfs.filesystem import Hdfs
from mpiloc.storage.hdfs.replica import replica_path


def exists(url: str) -> bool:
    return Location.parse(url).find() is not None


def warm(url: str) -> None:
    at = Location.parse(url)
    files = [at.fs.locate(entry, HostNames([])) for entry in find_files(at)]
    if at.is_mounted:
        subprocess.run(["cat", *(file.url for file in files)], stdout=subprocess.DEVNULL, check=True)
        return
    folders = HadoopConfig().replica_folders()
    replicas = [
        str(replica_path(folder, block)) for file in files for block in file.block_ids or () for folder in folders
    ]
    script = 'for replica; do [ ! -e "$replica" ] || cat "$replica" "$replica"_*.meta >/dev/null; done'
    for first in range(0, len(replicas), 100):
        subprocess.run(["mpiexec", "sh", "-c", script, "sh", *replicas[first : first + 100]], check=True)


def free(folder: str, hdfs_folder: str) -> dict[str, int]:
    """What earlier runs have staged need not be staged again, and so counts as free."""
    on_hdfs = (
        sum(entry.size * entry.replication for entry in find_files(at))
        if (at := Location.parse(hdfs_folder)).find()
        else 0
    )
    shared = sum(entry.size for entry in find_files(Location.parse(folder)))
    hdfs = Hdfs("hdfs://").state()["Free"] + on_hdfs
    return {"HDFS": hdfs, "the shared directory": shutil.disk_usage(folder).free + shared, "staged": on_hdfs}


def digest(url: str, kind: str) -> str | None:
    from digest import of_output

    return of_output(url, kind) if exists(url) else None


def planner_fault(name: str) -> str | None:
    try:
        load_planner(name)
    except MpilocError as error:
        return str(error)
    return None


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"The launcher has {os.cpu_count()} cores of {model[1] if model else os.uname().machine}, and {memory:.0f} GiB"
    )


print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
