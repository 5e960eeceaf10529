"""Each thread's own contexts, and the handles that are made from them."""

import copy
import ctypes
import os
import threading
import weakref
from collections.abc import Sequence
from typing import Any

from rayfit._abi import library
from rayfit._arrays import Operand
from rayfit._dlpack import Place
from rayfit._errors import InputError, checked, whole


class Context:
    def __init__(self, backend: str, threads: int) -> None:
        self.pointer = ctypes.c_void_p()
        checked(library.rf_context_create, backend.encode(), threads, ctypes.byref(self.pointer))
        weakref.finalize(self, library.rf_context_destroy, self.pointer).atexit = False
        self.lock = threading.RLock()  # a handle may be used from another thread
        self.stream: int | None = None
        self._original: Context | None = None
        _contexts.add(self)

    def beside(self, operands: Sequence[Operand]) -> "Context":
        """The same context, for calls on the stream of the arrays that are on a GPU."""
        place = _place_of(operands)
        if place is None:
            return self
        on_stream = copy.copy(self)
        on_stream.stream = place.stream
        on_stream._original = self  # which owns the pointer
        return on_stream

    def call_on(self, pointer: ctypes.c_void_p, function: Any, *arguments: object) -> None:
        with self.lock:
            if self.stream is not None:
                checked(library.rf_context_set_stream, self.pointer, ctypes.c_void_p(self.stream))
            checked(function, pointer, *arguments)

    def call(self, function: Any, *arguments: object) -> None:
        self.call_on(self.pointer, function, *arguments)


class Handle:
    """Owns the object that `create` makes, until it is closed or garbage-collected.

    Its first argument is the context, or `parent` if that is given.
    """

    def __init__(
        self, context: Context, create: Any, destroy: Any, *arguments: object, parent: ctypes.c_void_p | None = None
    ) -> None:
        self._context = context
        self._pointer = ctypes.c_void_p()
        context.call_on(parent or context.pointer, create, *arguments, ctypes.byref(self._pointer))
        self._destroy = weakref.finalize(self, _destroy, context, destroy, self._pointer)
        self._destroy.atexit = False

    def address(self, name: str = "it") -> int:
        if not self._destroy.alive:
            raise InputError(f"{name} has been closed")
        return self._pointer.value or 0

    def call(self, function: Any, *arguments: object, beside: Sequence[Operand] = ()) -> None:
        with self._context.lock:
            self._context.beside(beside).call_on(ctypes.c_void_p(self.address()), function, *arguments)

    def make(self, create: Any, destroy: Any, *arguments: object, beside: Sequence[Operand]) -> "Handle":
        """Another object from this one, which needs only the context to outlive it."""
        with self._context.lock:
            parent = ctypes.c_void_p(self.address())
            return Handle(self._context.beside(beside), create, destroy, *arguments, parent=parent)

    def close(self) -> None:
        with self._context.lock:
            self._destroy()


def _destroy(_kept_alive: Context, destroy: Any, pointer: ctypes.c_void_p) -> None:
    destroy(pointer)


class _ThreadContexts(threading.local):
    def __init__(self) -> None:
        self.by_device: dict[int | None, Context] = {}  # None is the host


_contexts: weakref.WeakSet[Context] = weakref.WeakSet()
_backend = "auto"
_threads = 0
_thread_contexts = _ThreadContexts()


def _place_of(operands: Sequence[Operand]) -> Place | None:
    for operand in operands:
        if isinstance(operand, Place):
            return operand
    return None


def device_of(*operands: Operand) -> int | None:
    place = _place_of(operands)
    return None if place is None else place.device_id


def current(*operands: Operand) -> Context:
    """This thread's context for a call on these arrays."""
    device = device_of(*operands)
    contexts = _thread_contexts.by_device
    if device not in contexts:
        contexts[device] = Context(_backend if device is None else f"cuda:{device}", _threads)
    return contexts[device].beside(operands)


def configure(backend: str = "auto", threads: int = 0) -> tuple[str, int]:
    """Chooses the back end and the threads of later calls, and returns those in effect. No result depends on them.

    `backend` is "auto", "scalar", "avx2", "avx512", "neon" or "cuda", and 0 threads are all CPUs. A projector or a
    grid keeps the choice that it was made under. Arrays on a GPU always use that GPU. Otherwise "auto" is the CPU,
    except for large jobs.
    """
    global _backend, _threads, _thread_contexts
    threads = whole("threads", threads, 2**31 - 1)
    context = Context(str(backend), threads)  # a bad choice fails here, before anything has changed
    _backend = str(backend)
    _threads = threads
    _thread_contexts = _ThreadContexts()
    _thread_contexts.by_device[None] = context
    return library.rf_context_backend(context.pointer).decode(), library.rf_context_threads(context.pointer)


def _after_fork() -> None:
    """The child has none of the threads, which may have held locks."""
    global _thread_contexts
    for context in _contexts:
        context.lock = threading.RLock()
    _thread_contexts = _ThreadContexts()


os.register_at_fork(after_in_child=_after_fork)
