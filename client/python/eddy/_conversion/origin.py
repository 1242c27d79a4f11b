"""Tells the user's code from the libraries'."""

import functools
import os
import site
import sys
import sysconfig
import types

_FOLDERS = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
_LIBRARIES = ("<frozen ", *(os.path.join(f, "") for f in [*_FOLDERS, os.path.dirname(os.path.dirname(__file__))]))
# The installed packages in which eddy.function has been used, by their folders.
_adopted: set[str] = set()


def adopt(function: object) -> None:
    """Counts the package of a function as the user's, although it may be installed like a library."""
    package = str(getattr(function, "__module__", "")).partition(".")[0]
    module = sys.modules.get(package)
    places = [os.path.join(folder, "") for folder in getattr(module, "__path__", [])] or [_file_of(module) or ""]
    if package != "eddy" and (new := {place for place in places if place and not _is_users_file(place)}):
        _adopted.update(new)
        _is_users_file.cache_clear()


@functools.cache
def _is_users_file(path: str) -> bool:
    return not path.startswith(_LIBRARIES) or path.startswith(tuple(_adopted))


def _file_of(module: types.ModuleType | None) -> str | None:
    return None if module is None else vars(module).get("__file__")


def is_users(thing: types.CodeType | types.ModuleType | type) -> bool:
    if isinstance(thing, types.CodeType):
        return _is_users_file(thing.co_filename)
    name = thing.__module__ if isinstance(thing, type) else thing.__name__
    file = _file_of(sys.modules.get(name) if isinstance(thing, type) else thing)
    # A notebook has no file.
    return (
        _is_users_file(file)
        if file
        else name.partition(".")[0] not in sys.stdlib_module_names and (name == "__main__" or name not in sys.modules)
    )
