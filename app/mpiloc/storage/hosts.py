"""Matches the names that a file system has for its hosts with the names that the processes have."""

import ipaddress
import socket
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property


class HostNames:
    def __init__(self, names: Iterable[str]) -> None:
        self._by_name = {name.lower(): name for name in names}
        self._spellings: dict[tuple[str, str], str] = {}

    def spell(self, name: str, address: str) -> str:
        """Give our name for a host: found by name, by name without domain, or by address. Else keep its own."""
        if (name, address) not in self._spellings:
            self._spellings[name, address] = self._match(name.lower(), address) or name
        return self._spellings[name, address]

    def _match(self, name: str, address: str) -> str | None:
        if name in self._by_name:
            return self._by_name[name]
        # Two names that differ in their domains are two hosts, so one side must be bare.
        related = self._by_name.get(name.partition(".")[0]) or self._by_first_label.get(name)
        if related:
            return related
        if ipaddress.ip_address(address).is_loopback:
            return self._by_name.get(socket.gethostname().lower())
        return self._by_address.get(address)

    @cached_property
    def _by_first_label(self) -> dict[str, str]:
        return {lower.partition(".")[0]: name for lower, name in self._by_name.items()}

    @cached_property
    def _by_address(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for name in self._by_name.values():
            with suppress(socket.gaierror):
                found.update((str(info[4][0]), name) for info in socket.getaddrinfo(name, None))
        return found
