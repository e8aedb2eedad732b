"""Finds and reads the user's `config.toml`, and lays a trusted project over it.

The modules that read a file are imported on first use, so that a run with no file does not build the shapes.
"""

import os
from dataclasses import replace
from pathlib import Path

from promptforge.base.folders import config_folder
from promptforge.base.projects import PROJECT_FILE, find_project
from promptforge.config.settings import Config

_CONFIG_VARIABLE = "PROMPTFORGE_CONFIG"

# By the project's file, or None for no project: what was under it, its digest, and the result.
LaidProjects = dict[Path | None, tuple[Config, str, Config]]


def load_config(path: Path | None) -> Config:
    """The file at `path`, else at `$PROMPTFORGE_CONFIG`, else the user's own. Only that last one may be missing.

    A `path` named `promptforge.toml` is a project, which the caller trusts by naming it. It is laid over the user's.
    """
    if project_path := named_project(path):
        from promptforge.config.project import Project

        return Project(project_path).over(_user_config(None))
    return _user_config(path)


def with_project(config: Config, folder: str | Path, laid: LaidProjects | None = None) -> Config:
    """The configuration for a program in `folder`. Raises `UntrustedError` if its project is not trusted.

    With `laid`, an unchanged project gives the same models again, so that runs share their connections and pace.
    """
    if config.is_final:
        return config
    laid = {} if laid is None else laid
    if not (path := _project_of(config, folder)):
        if None not in laid or laid[None][0] is not config:
            laid[None] = config, "", replace(config, is_final=True)
        return laid[None][2]
    from promptforge.config.project import Project

    project = Project(path)
    project.require_trust()
    if path not in laid or laid[path][0] is not config or laid[path][1] != project.digest:
        laid[path] = config, project.digest, project.over(config)
    return laid[path][2]


def config_for_reading(path: Path | None, folder: str | Path) -> Config:
    """For `check` and the like, which need no trust. Its limits and Lua may be used, and nothing may be run."""
    named = named_project(path)
    config = _user_config(None if named else path)
    return _with_project_unchecked(config, named or _project_of(config, folder))


def project_for_reading(folder: str | Path) -> Config:
    """The same for the project alone. It has no `project` if the folder is in none."""
    return _with_project_unchecked(Config(), find_project(folder))


def named_project(path: Path | None) -> Path | None:
    """The project that a `--config` names, if it names one."""
    if path is None or path.name != PROJECT_FILE:
        return None
    return Path(os.path.realpath(os.path.expanduser(path.parent)), PROJECT_FILE)


def default_path() -> Path:
    return config_folder() / "config.toml"


def may_name_records() -> bool:
    """Whether the user's configuration, which has a fault, may say where the records are."""
    try:
        data = Path(os.path.expanduser(os.environ.get(_CONFIG_VARIABLE) or default_path())).read_bytes()
    except OSError:
        return True
    return b"records" in data.replace(b"\0", b"")  # in UTF-16 too


def _user_config(path: Path | None) -> Config:
    named = path or os.environ.get(_CONFIG_VARIABLE)
    path = Path(os.path.expanduser(named)).absolute() if named else default_path()
    if not named and not os.path.lexists(path):
        return Config()
    from promptforge.config.tables import read_config

    return read_config(path)


def _project_of(config: Config, folder: str | Path) -> Path | None:
    path = find_project(folder)
    return None if path is None or path == named_project(config.path) else path  # the user's own file may be there


def _with_project_unchecked(config: Config, path: Path | None) -> Config:
    if path is None:
        return config
    from promptforge.config.project import Project

    return replace(Project(path).for_reading(config), project=path)
