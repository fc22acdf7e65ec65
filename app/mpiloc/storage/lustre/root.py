"""`lustre://` names."""

import os
from pathlib import Path

from mpiloc.errors import MpilocError
from mpiloc.storage.hdfs.config import HadoopConfig
from mpiloc.storage.lustre.striping import is_lustre, say_that_striping_is_off
from mpiloc.storage.schemes import normalised


def mounted_path(authority: str, path: str) -> str:
    """Give the local path of `lustre://path`, which cannot leave the root."""
    root = os.environ.get("MPILOC_LUSTRE_ROOT") or HadoopConfig().get("mpiloc.lustre.root", "/")
    if not (Path(root).is_absolute() and Path(root).is_dir()):
        raise MpilocError(f"the root of lustre://, {root}, is no directory here: set MPILOC_LUSTRE_ROOT to the mount")
    mounted = Path(root, normalised(path).lstrip("/"))
    if not is_lustre(mounted):
        say_that_striping_is_off()
    return str(mounted)
