"""What each release offered and stored, in a directory named by its commit. `record.py` makes one."""

import re
import subprocess
from pathlib import Path

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/interface.json"))
VOLUMES = ["namenode", "node1", "node2", "shared"]
BOOK = "to be or not to be\n" * 1000


def examples_in(checkout):
    """The language and the code of each block of the manual that can be run."""
    pages = [*checkout.glob("*.md"), *sorted(checkout.glob("docs/*.md"))]
    return [
        block for page in pages for block in re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.M | re.S)
    ]


def make_targets(checkout):
    """Each target, with the settings that `make help` names for it."""
    lines = subprocess.check_output(["make", "--no-print-directory", "help"], cwd=checkout, text=True).splitlines()
    return {f"make {line.split()[1]}": sorted(re.findall(r"\b([A-Z]+)=", line)) for line in lines}


def tar_on_volumes(project, *arguments, **options):
    """Run tar in a directory that has each of a stopped testbed's volumes."""
    mounts = [f"--volume={project}_{name}:/volumes/{name}" for name in VOLUMES]
    container = ["docker", "run", "--rm", "-i", "--network=none", *mounts, "--entrypoint=tar", "mpiloc-testbed"]
    command = [*container, "--numeric-owner", "--directory=/volumes", *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=60, **options).stdout
