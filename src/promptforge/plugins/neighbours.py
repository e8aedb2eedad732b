"""Imports a Python Plugin's file so that it finds the files beside it, and never those beside another Plugin.

Python has one table of modules, so two folders cannot both have a `helpers` in it. The first folder to import that name
gets it, which keeps pickles and `importlib` working as in any program. A later folder's module goes into a private
package. To make `import helpers` lead there, each module of a folder runs with that folder's own `__import__`.

An installed module always comes before a neighbour, and no folder is put on `sys.path`.
"""

import builtins
import inspect
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

_PACKAGE_PREFIX = "promptforge_plugins_"

_folders: dict[Path, "_Folder"] = {}
_owners: dict[str, "_Folder"] = {}  # by top-level name: each private package, and each plain name that a folder has got


def import_plugin(path: Path) -> ModuleType:
    """The module of a Plugin's file, which runs only once. Call this from one thread at a time."""
    if _PATH_ENTRY not in sys.path:
        sys.path.append(_PATH_ENTRY)
    return _folder_at(path.parent).import_plugin(path.name)


def _folder_at(path: Path) -> "_Folder":
    if not _folders:
        sys.meta_path.insert(0, _Finder)
    folder = path.resolve()
    if folder not in _folders:
        _folders[folder] = _Folder(path, f"{_PACKAGE_PREFIX}{len(_folders)}")
    return _folders[folder]


class _PathEntry(str):
    """An entry of `sys.path` that names no folder, and takes the Plugins' folders to a child process.

    `multiprocessing` pickles `sys.path` for a child that it spawns, and the child unpickles that before its work.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        folders = [(each.path, set(each.plugin_names), dict(each.module_names)) for each in list(_folders.values())]
        return _inherit, (folders, {name: owner.path for name, owner in list(_owners.items())})


_PATH_ENTRY = _PathEntry("<promptforge plugins>")


def _inherit(folders: list[tuple[Path, set[str], dict[str, str]]], owners: dict[str, Path]) -> _PathEntry:
    """Gives each module the name that it has in the parent process, since pickles refer to it by that."""
    if not _folders:
        for path, plugin_names, module_names in folders:
            folder = _folder_at(path)
            folder.plugin_names, folder.module_names = plugin_names, module_names
        _owners.update({name: _folder_at(path) for name, path in owners.items()})
    return _PATH_ENTRY


class _Folder:
    """A folder that holds Plugins. They share its modules."""

    def __init__(self, path: Path, package: str) -> None:
        self.path = path
        self.builtins = _Builtins(self)
        self._package = package
        self.plugin_names: set[str] = set()
        self.module_names: dict[str, str] = {}  # from the name in an import statement to the one in `sys.modules`
        spec = ModuleSpec(package, None, is_package=True)
        spec.submodule_search_locations = [str(path)]
        sys.modules[package] = module_from_spec(spec)
        _owners[package] = self

    def import_plugin(self, file_name: str) -> ModuleType:
        file = self.path / file_name
        name = self._plugin_module_name(file)
        if name in sys.modules:  # another Plugin has imported it
            return sys.modules[name]
        loader = _Loader(name, str(file), self)
        spec = spec_from_file_location(name, file, loader=loader, submodule_search_locations=None)
        assert spec
        module = sys.modules[name] = module_from_spec(spec)
        try:
            loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
        return module

    def run_import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        """`__import__` for the modules of this folder."""
        if level and globals and globals.get("__package__") == self._package:
            raise ImportError("attempted relative import with no known parent package")  # as for any top-level file
        top = name.partition(".")[0]
        if not level and self._is_anothers(top):
            raise ModuleNotFoundError(f"No module named {top!r}", name=top)
        if level or self.module_name(top) == top:
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{self._package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[self.module_name(top)]

    def module_name(self, name: str) -> str:
        """The name in `sys.modules` of what this folder means by the top-level `name`."""
        if name not in self.module_names:
            neighbour = self._neighbour(name)
            if neighbour is None:
                return name
            is_private = self._needs_private_name(name, neighbour)
            self.module_names[name] = f"{self._package}.{name}" if is_private else name
        return self.module_names[name]

    def _is_anothers(self, name: str) -> bool:
        """Whether only another folder has this module. To find it would depend on which Plugin was loaded first."""
        owner = _owners.get(name)
        if owner in (None, self) or self.module_name(name) != name:
            return False
        return not name.startswith(_PACKAGE_PREFIX) and PathFinder.find_spec(name) is None

    def _needs_private_name(self, name: str, neighbour: ModuleSpec) -> bool:
        """Takes the plain name for this folder if it is free."""
        if name in _owners:
            return _owners[name] is not self
        other = _found_elsewhere(name)
        folder = _folder_of(other) if other else None
        is_here = folder == self.path.resolve()  # the host or the Plugin has put this folder on `sys.path`
        if is_here and name in sys.modules:
            return False  # the host has imported it, and shares it
        if name in self.plugin_names:
            return other is None or folder in _folders  # a Plugin called `github.py` may wrap the library `github`
        if other is None or is_here:
            return _owners.setdefault(name, self) is not self
        if other.origin and not neighbour.origin:
            return False  # as always in Python, a module comes before a folder that has no `__init__.py`
        is_installed = folder not in _folders and folder != Path(sys.path[0]).resolve()
        return not is_installed

    def _plugin_module_name(self, file: Path) -> str:
        neighbour = self._neighbour(file.stem)
        if neighbour is None or neighbour.origin != str(file):  # no import statement leads to this file
            return f"{self._package}.{file.name.replace('.', '-')}"
        if _owners.get(file.stem) is self:
            return file.stem
        self.plugin_names.add(file.stem)
        return f"{self._package}.{file.stem}"

    def _neighbour(self, name: str) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [str(self.path)]) if "." not in name else None


class _Builtins(dict[str, Any]):
    """Python's builtins with a folder's `__import__`."""

    def __init__(self, folder: _Folder) -> None:
        super().__init__(vars(builtins), __import__=folder.run_import)
        self.folder = folder

    def __missing__(self, name: str) -> Any:
        return vars(builtins)[name]  # one added later, as by `gettext.install`


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, folder: _Folder) -> None:
        super().__init__(name, path)
        self._folder = folder

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self._folder.builtins
        super().exec_module(module)


class _Finder:
    """Finds the modules whose top-level name belongs to a Plugin's folder."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: ModuleType | None = None) -> ModuleSpec | None:
        if path is None and (caller := _calling_folder()):
            caller.module_name(name)  # `importlib.import_module` does not go through `__import__`
        folder = _owners.get(name.partition(".")[0])
        if folder is None:
            return None
        spec = PathFinder.find_spec(name, [str(folder.path)] if path is None else path)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path, folder)
        return spec


def _calling_folder() -> _Folder | None:
    """The folder of the innermost Plugin code that is running in this thread."""
    frame = inspect.currentframe()
    while frame:
        if isinstance(frame.f_builtins, _Builtins):
            return frame.f_builtins.folder
        frame = frame.f_back
    return None


def _found_elsewhere(name: str) -> ModuleSpec | None:
    """What the host program would get by importing `name`."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None) or ModuleSpec(name, None)
    for finder in sys.meta_path:
        if finder is not _Finder and (spec := finder.find_spec(name, None)):
            return spec
    return None


def _folder_of(spec: ModuleSpec) -> Path | None:
    """The folder in which a top-level module or package lies."""
    locations = list(spec.submodule_search_locations or ())
    if spec.has_location and spec.origin:
        locations.append(spec.origin)
    return Path(locations[0]).parent.resolve() if locations else None
