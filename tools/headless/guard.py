"""Keep results from overwriting what they are made from."""

import argparse
import os
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

from wiw_core.scene import sample

from .batch import sources_of
from .graph import Graph
from .names import Name
from .overrides import is_file_widget
from .sources import files_of


def _identity(path: Path) -> object:
    """The same for a file by any of its names: through links, or in other capitals. Some drives number no files."""
    status = path.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.normcase(path.resolve())


class Inputs:
    """Everything that a command reads."""

    def __init__(self, shots: Iterable[argparse.Namespace], graph: Graph, on_server: bool = False) -> None:
        """With `on_server`, the graph's Load nodes name files in a ComfyUI that may be on this machine."""
        sources = set[Path]()
        for shot in shots:
            sources.update(sources_of(shot), filter(None, (shot.workflow, shot.smplx_model)))
            sources.update([Path(shot.model)] if shot.model and Path(shot.model).exists() else [])
        self._on_server = set[tuple[str, ...]]()
        for node in graph.values():
            for widget, value in node["inputs"].items():
                if not isinstance(value, str) or "Load" not in node["class_type"]:
                    continue
                sources.update(file for file, name in sample.OFFERED.items() if name == value)
                if Path(value).is_absolute() and Path(value).exists():  # other packs' nodes take whole paths
                    sources.add(Path(value))
                elif on_server and is_file_widget(node["class_type"], widget):
                    self._on_server.add(PureWindowsPath(value.removesuffix(" [output]").casefold()).parts)
        self._folders = {_identity(source) for source in sources if source.is_dir()}
        self._files = {_identity(file) for source in sources for file in files_of(source)}

    def _may_be_on_server(self, file: Path) -> bool:
        """A server does not say where its folders are, so a file or its folder is known by the end of its path."""
        parts = tuple(part.casefold() for part in file.resolve().parts)
        return any(name and name in (parts[-len(name) :], parts[-len(name) - 1 : -1]) for name in self._on_server)

    def protect(self, files: Iterable[Path]) -> None:
        """Refuse to replace any of `files` that is an input."""
        for file in filter(Path.exists, files):
            if _identity(file) in self._files:
                raise ValueError(f"The result would overwrite the input {file}. Give another --out.")
            if self._may_be_on_server(file):
                raise ValueError(
                    f"The result would overwrite {file}, whose name the workflow loads. Give another --out."
                )

    def protect_from(self, name: Name) -> None:
        """Frames also spoil an input folder by being added to it."""
        self.protect(name.existing())
        if name.digits and name.folder.is_dir() and _identity(name.folder) in self._folders:
            raise ValueError(f"{name.path.name} would be mixed into the input {name.folder}. Give another --out.")
        if not name.digits and name.path.is_dir():
            raise ValueError(f"The result cannot be named {name.path}, which is a folder. Give another --out.")
