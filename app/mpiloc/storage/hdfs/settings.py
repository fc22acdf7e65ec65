"""Reads Hadoop's XML files as its class Configuration does."""

import getpass
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit
from xml.etree import ElementTree

from mpiloc.errors import MpilocError

_XINCLUDE = "{http://www.w3.org/2001/XInclude}"
_REFERENCE = re.compile(r"\$\{([^}$ ]+)\}")
_FROM_ENVIRONMENT = re.compile(r"env\.([^:-]+)(?:(:?)-(.*))?")
# Hadoop's own limit, which ends a cycle.
_DEEPEST = 20


def site_settings() -> dict[str, str]:
    """Give what core-site.xml and hdfs-site.xml set, trimmed, with `${...}` filled in.

    Raise MpilocError for a file that is malformed, or an include that is missing.
    """
    home = os.environ.get("HADOOP_HOME")
    folder = os.environ.get("HADOOP_CONF_DIR") or (home and f"{home}/etc/hadoop")
    values = {"hadoop.tmp.dir": "/tmp/hadoop-${user.name}"}
    final = set[str]()
    files = [Path(folder, "core-site.xml"), Path(folder, "hdfs-site.xml")] if folder else []
    for file in filter(Path.exists, files):
        for setting in _properties_of(file, 0):
            name, value, is_final = (setting.findtext(tag, setting.get(tag, "")) for tag in ("name", "value", "final"))
            if value and name.strip() not in final:
                values[name.strip()] = value.strip()
            if is_final == "true":
                final.add(name.strip())
    return {name: _filled(value, values) for name, value in values.items()}


def _properties_of(file: Path, depth: int) -> Iterator[ElementTree.Element]:
    if depth > _DEEPEST:
        raise MpilocError(f"{file} includes itself")
    try:
        return _properties_in([ElementTree.parse(file).getroot()], file, depth)
    except ElementTree.ParseError as error:
        raise MpilocError(f"{file}: {error}") from None


def _properties_in(elements: list[ElementTree.Element], file: Path, depth: int) -> Iterator[ElementTree.Element]:
    for element in elements:
        if element.tag == "property":
            yield element
        elif element.tag != f"{_XINCLUDE}include":
            yield from _properties_in(list(element), file, depth)
        elif (included := file.parent / _path_of(href := element.get("href", ""))).is_file():
            yield from _properties_of(included, depth + 1)
        elif (fallback := element.find(f"{_XINCLUDE}fallback")) is not None:
            yield from _properties_in(list(fallback), file, depth)
        else:
            raise MpilocError(f"{file} includes {href}, which is no file on this host")


def _path_of(href: str) -> str:
    return unquote(urlsplit(href).path) if href.startswith("file:") else href


def _filled(value: str, values: Mapping[str, str]) -> str:
    def meaning(reference: re.Match[str]) -> str:
        if variable := _FROM_ENVIRONMENT.fullmatch(reference[1]):
            name, unless_empty, default = variable.groups()
            found = os.environ.get(name)
            found = default if found is None or (unless_empty and not found) else found
        else:
            found = _java_property(reference[1]) or values.get(reference[1])
        return reference[0] if found is None else found

    for _ in range(_DEEPEST if "${" in value else 0):
        value = _REFERENCE.sub(meaning, value)
    return value


def _java_property(name: str) -> str | None:
    # A container's user may have no name.
    with suppress(KeyError, OSError, RuntimeError):
        if name in ("user.name", "user.home"):
            return getpass.getuser() if name == "user.name" else str(Path.home())
    return None
