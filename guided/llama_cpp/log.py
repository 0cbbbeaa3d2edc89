"""Keeps llama.cpp quiet during guided's calls, and has its errors ready for a message.

Its functions return only a status, and tell the cause to one callback for the whole process.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import threading
from collections.abc import Iterator

import llama_cpp

_ERROR = 4  # of `ggml_log_level`
_thread = threading.local()
_their_callback, _their_data = llama_cpp.llama_log_callback(), ctypes.c_void_p()


def _receive(level: int, text: bytes, _: object) -> None:
    if (errors := getattr(_thread, "errors", None)) is None:
        _their_callback(level, text, _their_data)
    elif level == _ERROR:  # It begins with the name of a function.
        errors.append(text.decode(errors="replace").split(": ", 1)[-1].strip())


_callback = llama_cpp.llama_log_callback(_receive)
llama_cpp.llama_log_get(ctypes.byref(_their_callback), ctypes.byref(_their_data))
llama_cpp.llama_log_set(_callback, None)
# A Llama logs as it is freed, and may outlive this module.
atexit.register(llama_cpp.llama_log_set, _their_callback, _their_data)


@contextlib.contextmanager
def logged_errors() -> Iterator[list[str]]:
    """Gives a list that takes this thread's errors. The first is the cause."""
    outer = getattr(_thread, "errors", None)  # A finaliser may run within another call.
    _thread.errors = errors = list[str]()
    try:
        yield errors
    finally:
        _thread.errors = outer
