"""Records what a user's Python code reads: files, folder listings, variables and modules.

Python's audit hooks report most reads, and wrappers around a few functions report the rest. The log
also says if the code does something whose reads cannot be tracked, such as starting a program.

This file must not import other probe modules, because `startup/sitecustomize.py` runs it by path.
"""

import os
import re
import sys
import sysconfig
from contextlib import contextmanager
from importlib import machinery
from types import FrameType
from typing import Any, Callable, Dict, Iterator, List, Optional, Sequence, Set, Tuple

_STANDARD_LIBRARY = os.path.join(sysconfig.get_path("stdlib"), "")
_PROBE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "")
_INSTALLED = re.compile(r"/(?:site|dist)-packages/(\w+)")
_MODULE_ENDINGS = ("", ".py", "/__init__.py", machinery.EXTENSION_SUFFIXES[0])
# These functions of `os` access a file without raising an audit event.
_UNAUDITED = ("stat", "lstat", "access", "readlink", "open")
_WRITING_EVENTS = ("os.rename", "os.link", "os.symlink")
_UNTRACKED_EVENTS = dict.fromkeys(
    ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.fork", "os.forkpty"),
    "it starts another program",
)
_UNTRACKED_EVENTS.update(dict.fromkeys(("socket.connect", "socket.sendto"), "it uses the network"))
_UNTRACKED_EVENTS["ctypes.dlsym"] = "it calls C code"
_UNTRACKED_EVENTS["sqlite3.connect"] = "it opens a database"
_UNTRACKED_MODULES = {"_dbm": "it opens a database", "_gdbm": "it opens a database"}
_UNTRACKED_MODULES["_multiprocessing"] = "it starts another program"
# The compiled code in these packages accesses files only through Python's own functions.
_TRUSTED_PACKAGES = {"google", "markupsafe", "ml_dtypes", "numpy", "optree", "wrapt", "yaml"}
# The parts of TensorFlow that may open files directly. This includes all but pure compute ops.
_TENSORFLOWS_FILE_ACCESS = re.compile(
    r"lib/io/|platform/gfile|checkpoint_reader|/lite/|/saved_model/(loader|load)"
    r"|/gen_(?!(array|bitwise|control_flow|data_flow|functional|image|linalg|list|logging|manip"
    r"|math|nn|optional|ragged\w*|random\w*|resource_variable|script|set|sparse|special_math"
    r"|spectral|state|stateless\w*|string)_ops)\w+_ops"
)


def ignore_bytecode_of_own_modules() -> None:
    """Make Python compile the user's modules from source, ignoring their .pyc files.

    Python would use a stale .pyc file after an edit that keeps the size and is in the same second.
    """
    loader = machinery.SourceFileLoader
    from_bytecode = loader.get_code

    def get_code(self: Any, name: str) -> Any:
        if _INSTALLED.search(self.path) or self.path.startswith((_STANDARD_LIBRARY, _PROBE)):
            return from_bytecode(self, name)
        return self.source_to_code(self.get_data(self.path), self.path)

    setattr(loader, "get_code", get_code)  # noqa: B010


class Observer:
    """Appends each new record to a log immediately, so that none is lost in a fork or a crash.

    A record has the form "KIND VALUE", and ends with a null byte.
    """

    def __init__(self, tensorflow: Optional[str] = None) -> None:
        """`tensorflow` is TensorFlow's folder, if `watching` will be used to trace its calls."""
        self._watchers: List[None] = []  # A count that threads can change without a lock.
        self._log = -1
        self._tensorflow = os.path.join(tensorflow, "") if tensorflow else "\0"
        self._noted: Set[Tuple[str, str]] = set()
        self._called: Set[str] = set()

    def install(self, log: str) -> None:
        self._log = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        self._note("start", "")
        if not hasattr(sys, "addaudithook"):
            self._note("unseen", "it runs in a Python older than 3.8")
            return
        sys.addaudithook(self._on_event)
        sys.meta_path.insert(sys.meta_path.index(machinery.PathFinder), self)
        # Up to Python 3.10, pathlib keeps its own references to these functions.
        accessor = getattr(sys.modules.get("pathlib"), "_NormalAccessor", None)
        for name in _UNAUDITED:
            wrapper = _Wrapped(getattr(os, name), self._on_access)
            if accessor and getattr(accessor, name, None) is getattr(os, name):
                setattr(accessor, name, wrapper)
            setattr(os, name, wrapper)
        setattr(os, "readlink", _Wrapped(os.readlink, self._on_link))  # noqa: B010
        setattr(os, "scandir", _WrappedScan(os.scandir, self._on_access))  # noqa: B010
        if accessor:
            accessor.readlink = os.readlink
        variables = _WatchedVariables(os.environb, self._on_variable)
        for mapping in (os.environ, os.environb):
            vars(mapping)["_data"] = variables

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Log the files and variables read in a `with` block, and its calls into packages.

        Blocks may nest, and may overlap in several threads.
        """
        if self._log < 0:
            yield
            return
        outer_profiler = sys.getprofile()
        self._watchers.append(None)
        sys.setprofile(self._on_call)
        try:
            yield
        finally:
            sys.setprofile(outer_profiler)
            self._watchers.pop()

    def watch_until_exit(self) -> None:
        """Log the files and variables that the rest of the process reads."""
        self._watchers.append(None)

    @property
    def is_watching(self) -> bool:
        return bool(self._watchers)

    def note_loaded_modules(self) -> None:
        """Log each loaded module's file as read, because a second import opens no file."""
        if self._log < 0:
            return
        for module in list(sys.modules.values()):
            self._note_file(getattr(module, "__dict__", {}).get("__file__"))

    def find_spec(self, name: str, path: Optional[Sequence[str]], target: Any = None) -> None:
        """Record each path that an import searches. Python's own finders still do the import."""
        for folder in (path or sys.path) if self.is_watching else ():
            for ending in _MODULE_ENDINGS:
                self._note_file(os.path.join(folder, name.rpartition(".")[2] + ending))
            spec = machinery.PathFinder.find_spec(name, [folder])
            if spec and spec.origin:
                self._note_file(spec.origin)
                if isinstance(spec.loader, machinery.ExtensionFileLoader):
                    self._on_compiled_code(name, spec.origin)
                return

    def _on_event(self, event: str, arguments: Sequence[Any]) -> None:
        if not self.is_watching:
            return
        if event == "open" and arguments[2] & os.O_ACCMODE != os.O_RDONLY:
            self._note_file(arguments[0], "write")
        elif event == "open":
            self._note_file(arguments[0])
        elif event in ("os.listdir", "os.scandir"):
            # Skip the listings that imports make: `find_spec` has recorded the names they look for.
            if not sys._getframe(1).f_code.co_filename.startswith("<frozen importlib"):
                self._note_file("." if arguments[0] is None else arguments[0], "listing")
        elif event in _WRITING_EVENTS:
            self._note_file(arguments[0])
            self._note_file(arguments[1], "write")
        elif event in _UNTRACKED_EVENTS:
            self._note("unseen", _UNTRACKED_EVENTS[event])

    def _on_access(
        self, path: Any = None, *_: Any, dir_fd: Optional[int] = None, **__: Any
    ) -> None:
        if self.is_watching and dir_fd is not None:
            self._note("unseen", "it accesses a file relative to a folder's descriptor (dir_fd)")
        elif self.is_watching:
            self._note_file(path)

    def _on_link(self, path: Any = None, **_: Any) -> None:
        if self.is_watching and os.path.islink(path):
            self._note_file(path, "link")

    def _on_variable(self, name: Optional[bytes]) -> None:
        if self.is_watching and name is None:
            self._note("unseen", "it reads the whole environment")
        elif self.is_watching and name:
            self._note("variable", os.fsdecode(name))

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> None:
        file = frame.f_code.co_filename
        if file in self._called:
            return
        self._called.add(file)
        package = _INSTALLED.search(file)
        if file.startswith(self._tensorflow):
            if _TENSORFLOWS_FILE_ACCESS.search(file):
                self._note("unseen", "it may read files through TensorFlow")
        elif package:
            for name, module in list(sys.modules.items()):
                origin = getattr(module, "__dict__", {}).get("__file__")
                if name.partition(".")[0] == package.group(1) and str(origin).endswith(".so"):
                    self._on_compiled_code(name, str(origin))

    def _on_compiled_code(self, module: str, file: str) -> None:
        package = module.partition(".")[0]
        if module in _UNTRACKED_MODULES:
            self._note("unseen", _UNTRACKED_MODULES[module])
        elif package not in _TRUSTED_PACKAGES and not self._is_in_the_key(file):
            self._note("unseen", "it uses %s, which is compiled code" % package)

    def _note_file(self, path: Any, kind: str = "file") -> None:
        if not isinstance(path, (str, bytes, os.PathLike)):  # A descriptor: recorded when opened.
            return
        # `abspath` would be wrong here: it removes "link/.." without following the symlink.
        file = os.path.join(os.getcwd(), os.fsdecode(path))
        if "\0" in file or "/__pycache__/" in file or self._is_in_the_key(file):
            return
        if file.startswith(("/dev/", "/proc/", "/sys/")):
            if not file.startswith(("/dev/null", "/dev/std", "/proc/self/")):
                self._note("unseen", "it reads %s" % file)
            return
        self._note(kind, file)

    def _is_in_the_key(self, file: str) -> bool:
        """Return whether the cache key already covers a file: Python's, opbuild's, TensorFlow's."""
        if file.startswith((self._tensorflow, _PROBE)):
            return True
        return file.startswith(_STANDARD_LIBRARY) and not _INSTALLED.search(file)

    def _note(self, kind: str, value: str) -> None:
        if (kind, value) not in self._noted:
            self._noted.add((kind, value))
            os.write(self._log, os.fsencode("%s %s\0" % (kind, value)))


class _Wrapped:
    """Wraps an `os` function to report its calls. It equals the original, for `os.supports_*`."""

    def __init__(self, function: Callable[..., Any], report: Callable[..., None]) -> None:
        self.__name__ = function.__name__
        self._function = function
        self._report = report

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        self._report(*arguments, **keywords)
        return self._function(*arguments, **keywords)

    def __eq__(self, other: object) -> bool:
        return other is self or self._function == other

    def __hash__(self) -> int:
        return hash(self._function)


class _WrappedScan(_Wrapped):
    """Wraps `os.scandir`, so that calling `stat` on one of its entries is reported."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return _Scan(self._function(*arguments, **keywords), self._report)


class _Scan:
    def __init__(self, entries: Any, report: Callable[..., None]) -> None:
        self._entries = entries
        self._report = report
        self.close = entries.close

    def __iter__(self) -> "_Scan":
        return self

    def __next__(self) -> "_Entry":
        return _Entry(next(self._entries), self._report)

    def __enter__(self) -> "_Scan":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Entry:
    def __init__(self, entry: Any, report: Callable[..., None]) -> None:
        self._entry = entry
        self._report = report

    def __getattr__(self, name: str) -> Any:
        if name == "stat":
            self._report(self._entry.path)
        return getattr(self._entry, name)

    def __fspath__(self) -> Any:
        return self._entry.path


class _WatchedVariables(Dict[bytes, bytes]):
    """The dict behind `os.environ`. It reports each name that is read, or None when iterated."""

    def __init__(self, variables: Any, report: Callable[[Optional[bytes]], None]) -> None:
        super().__init__(variables)
        self._report = report

    def __getitem__(self, name: bytes) -> bytes:
        self._report(name)
        return super().__getitem__(name)

    def __iter__(self) -> Iterator[bytes]:
        self._report(None)
        return super().__iter__()
