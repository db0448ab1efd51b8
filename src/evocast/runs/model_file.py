"""The model file: versioned, data only, and checked before any kernel sees it."""

import zipfile
from pathlib import Path

import msgspec
import numpy as np

from evocast.errors import InputError
from evocast.model.model import Model
from evocast.networks.cells import CELLS, cell_index
from evocast.networks.genome import Genome, joined
from evocast.runs import archive
from evocast.runs.folder import MODEL

MEMBER = "model.json"
FORMAT = 1


class _Document(msgspec.Struct):
    format: int
    cells: tuple[str, ...] = ()
    """The name of each cell number in the model's node table."""
    model: msgspec.Raw = msgspec.Raw()


def save(model: Model, path: Path) -> None:
    archive.write(path, MEMBER, _Document(FORMAT, tuple(CELLS), msgspec.Raw(archive.encode(model))))


def load(path: Path) -> Model:
    """`path` is a model file, or the run folder that holds one."""
    path = path / MODEL if path.is_dir() else path
    if path.suffix.lower() in (".csv", ".tsv", ".txt", ".parquet") and not zipfile.is_zipfile(path):
        raise InputError(f"{path} is not an evocast model. The model or its run folder comes before the data files.")
    with archive.reading(path, "model"):
        document = archive.decode(archive.read(path, MEMBER), _Document)
        if document.format > FORMAT:
            raise InputError(f"{path} was saved by a newer evocast (format {document.format}). Upgrade evocast.")
        model = archive.decode(document.model, Model)
        if isinstance(model.network, Genome):
            model = msgspec.structs.replace(model, network=_with_our_cells(model.network, document.cells, path))
        model.check()
    return model


def _with_our_cells(genome: Genome, names: tuple[str, ...], path: Path) -> Genome:
    if genome.nodes.dtype.names is None or genome.nodes.ndim != 1:
        raise ValueError("the node table has the wrong type")
    numbers, inverse = np.unique(genome.nodes["cell"], return_inverse=True)
    used = [dict(enumerate(names))[number] for number in numbers.tolist()]
    if unknown := [name for name in used if name not in CELLS]:
        raise InputError(f"{path} uses the cell {unknown[0]!r}. Add it to evocast.networks.cells.CELLS before loading.")
    nodes = joined(genome.nodes)
    nodes["cell"] = np.array([cell_index(name) for name in used], int)[inverse]
    return genome.with_genes(nodes)
