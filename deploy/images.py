"""Whether an image is as new as the files that it is built from."""

import hashlib
import os

from docker import DockerClient

from deploy import CHECKOUT


class Image:
    """A note under build/ has the image's id and a digest of its sources, as they were at the last build."""

    def __init__(self, docker: DockerClient, name: str) -> None:
        self._docker = docker
        self._name = name
        self._note = CHECKOUT / f"build/{name}.built"
        self._sources = _digest_of_sources()

    @property
    def id(self) -> str:
        return "".join(str(image.id) for image in self._docker.images.list(self._name + ":latest"))

    def is_current(self) -> bool:
        return self._note.exists() and self._note.read_text() == f"{self.id} {self._sources}"

    def note_built(self) -> None:
        self._note.parent.mkdir(exist_ok=True)
        self._note.write_text(f"{self.id} {self._sources}")


def _digest_of_sources() -> str:
    """.dockerignore lists them."""
    digest = hashlib.sha256(os.fsencode(os.environ.get("BASE_IMAGE", "")))
    tops = [CHECKOUT / line[1:] for line in (CHECKOUT / ".dockerignore").read_text().split() if line.startswith("!")]
    for path in (path for top in tops for path in [top, *sorted(top.rglob("*"))] if path.is_file()):
        digest.update(b"%s %o %s" % (bytes(path), path.stat().st_mode, hashlib.sha256(path.read_bytes()).digest()))
    return digest.hexdigest()
