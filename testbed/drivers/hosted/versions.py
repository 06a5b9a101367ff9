"""Prints the versions of the vendors' libraries, as this interpreter finds them. Opens no radio."""

import ctypes
import ctypes.util
import json
import platform
from collections.abc import Callable
from importlib import import_module


def _libiio() -> str:
    major, minor, tag = ctypes.c_uint(), ctypes.c_uint(), ctypes.create_string_buffer(8)
    library = ctypes.CDLL(ctypes.util.find_library("iio") or "libiio.so.0")
    library.iio_library_get_version(ctypes.byref(major), ctypes.byref(minor), tag)
    return f"{major.value}.{minor.value}"


def _or_why_not(ask: Callable[[], str]) -> str:
    try:
        return ask()
    except (ImportError, OSError, AttributeError) as error:
        return f"none ({error})"


if __name__ == "__main__":
    questions: dict[str, Callable[[], str]] = {
        "python": platform.python_version,
        "numpy": lambda: import_module("numpy").__version__,
        "gnuradio": lambda: import_module("gnuradio.gr").version(),
        "uhd": lambda: import_module("gnuradio.uhd").get_version_string(),
        "libiio": _libiio,
    }
    print("\n" + json.dumps({name: _or_why_not(ask) for name, ask in questions.items()}))
