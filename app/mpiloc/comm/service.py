"""A sleeping thread that answers other ranks while this one computes."""

import itertools
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from mpi4py import MPI

from mpiloc.comm.group import Group
from mpiloc.comm.waiting import duplicate, poll, threads_may_call_mpi, wait
from mpiloc.runtime.threads import on_helper

if TYPE_CHECKING:
    from mpiloc.comm.root_sockets import RootSockets

_REQUEST_TAG = 0
# MPI promises tags up to 32767.
_REPLY_TAGS = range(1, 32768)


class Service:
    """Making, starting and closing one is collective; `call` and `post` are not, and any thread may use them.

    Without MPI_THREAD_MULTIPLE only rank 0 can be called, and over TCP.
    """

    def __init__(self, group: Group) -> None:
        self._sockets: RootSockets | None = None
        if group.size > 1 and not threads_may_call_mpi():
            from mpiloc.comm import root_sockets

            self._sockets = root_sockets.RootSockets(group)
        self.group = group
        self._comm = duplicate(group.comm)
        self._handlers: dict[str, Callable[..., Any]] = {}
        self._handling = threading.Lock()
        self._turns = itertools.count()
        self._posted: list[MPI.Request] = []
        self._posting = threading.Lock()
        self._closed = False
        self._serving: Future[None] | None = None

    def start(self, **handlers: Callable[..., Any]) -> None:
        """Answer with these functions, one call at a time. A rank without any runs no thread."""
        self._handlers = handlers
        if handlers and self.group.size > 1 and not (self._sockets and self.group.rank):
            self._serving = on_helper(self._serve)

    def call(self, rank: int, name: str, *arguments: Any) -> Any:
        """Run a rank's handler, and wait for its result or its error."""
        if rank == self.group.rank:
            return self._handle(name, arguments)
        if self._sockets:
            return self._sockets.call(name, arguments, waits=True)
        tag = _REPLY_TAGS[next(self._turns) % len(_REPLY_TAGS)]
        sent = self._comm.isend((name, arguments, self.group.rank, tag), rank, _REQUEST_TAG)
        answer = poll(lambda: self._comm.improbe(rank, tag)).recv()
        wait([sent])
        if isinstance(answer, Exception):
            raise answer
        return answer

    def post(self, rank: int, name: str, *arguments: Any) -> None:
        """Have a rank's handler run, without waiting for it."""
        if rank == self.group.rank:
            self._handle(name, arguments)
            return
        if self._sockets:
            self._sockets.call(name, arguments, waits=False)
            return
        with self._posting:
            self._posted = [request for request in self._posted if not request.Test()]
            # Synchronous, so that once all are complete none is left on its way to a closed service.
            self._posted.append(self._comm.issend((name, arguments, self.group.rank, None), rank, _REQUEST_TAG))

    def begin_barrier(self) -> MPI.Request:
        """Collective, but apart from the group's own collectives, which ranks may call before or after it."""
        return self._comm.Ibarrier()

    def close(self) -> None:
        wait(self._posted)
        # Not the group's barrier: a rank that ends may call this while the others are in another call of the group.
        wait([self.begin_barrier()])
        self._closed = True
        if self._serving:
            self._serving.result()
        if self._sockets:
            self._sockets.close()
        self._comm.Free()

    def _handle(self, name: str, arguments: tuple[Any, ...]) -> Any:
        with self._handling:
            return self._handlers[name](*arguments)

    def _serve(self) -> None:
        try:
            if self._sockets:
                self._serve_sockets(self._sockets)
            else:
                self._serve_messages()
        except BaseException:
            # Without this thread, its callers would wait for ever.
            traceback.print_exc()
            self._comm.Abort(1)

    def _serve_sockets(self, sockets: "RootSockets") -> None:
        while not self._closed:
            poll(lambda: sockets.answer_waiting(self._handle) or self._closed)

    def _serve_messages(self) -> None:
        while isinstance(message := poll(self._next_request), MPI.Message):
            name, arguments, sender, tag = message.recv()
            if tag is None:
                self._handle(name, arguments)
                continue
            try:
                answer = self._handle(name, arguments)
            except Exception as error:
                answer = error
            wait([self._comm.isend(answer, sender, tag)])

    def _next_request(self) -> MPI.Message | bool:
        # A probe that finds nothing may itself have taken a message off the wire, which only the next one sees.
        probe = self._comm.improbe
        return probe(MPI.ANY_SOURCE, _REQUEST_TAG) or probe(MPI.ANY_SOURCE, _REQUEST_TAG) or self._closed
