"""One file of VTK's XML format for unstructured grids, which `.vtu` and `.pvd` outputs share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import meshio
import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.band import Band
from uq_core.data.cells import topology
from uq_core.errors import InputError
from uq_core.io.outputs import NO_DECISION, Output


class VtkFile:
    """Writes windows of a prediction on its geometry, with each window as one component."""

    def __init__(self, output: Output) -> None:
        if not output.layout.geometry.axes:
            raise InputError("Derived quantities have no place on a mesh. Write .csv, .nc or .npz.")
        self._output = output
        points, self._cells, self._on_cells = topology(output.layout.geometry)
        self._points = np.pad(points.astype(float), ((0, 0), (0, 3 - points.shape[1])))

    def arrays(self, band: Band) -> dict[str, Array]:
        """Each part and channel of the band by name, as (windows, points)."""
        fields = self._output.fields(band)
        for name in fields.keys() & {"promised", "filled"}:
            fields[name] = fields[name].astype(np.int8)
        if "decision" in fields:  # VTK has no fill value, but ParaView gives NaN its own colour
            absent = fields["decision"] == NO_DECISION
            fields["decision"] = np.where(absent, np.float32("nan"), fields["decision"])
        if band.assumed is not None:
            fields["assumed"] = np.broadcast_to(band.assumed.astype(np.int8), band.mean.shape)
        places = {
            name: values.reshape(1, -1).repeat(len(band.mean), axis=0)
            for name, values in self._output.labels.items()
            if name != "name"
        }
        return places | {
            part + suffix: channel.reshape(len(values), -1)
            for part, values in fields.items()
            for suffix, channel in self._output.by_channel(values).items()
        }

    def write(self, path: Path, arrays: Mapping[str, Array], field_data: Mapping[str, Any]) -> None:
        """`arrays` are (windows, points), and `field_data` holds numbers or text."""
        columns = {name: a[0] if len(a) == 1 else a.T for name, a in arrays.items()}
        mesh = meshio.Mesh(self._points, self._cells)
        if self._on_cells:
            cuts = np.cumsum([len(block) for _, block in self._cells])[:-1]
            mesh.cell_data = {name: np.split(values, cuts) for name, values in columns.items()}
        else:
            mesh.point_data = columns
        meshio.write(path, mesh, file_format="vtu")
        # meshio leaves field data out.
        tree = ElementTree.parse(path)
        tree.getroot()[0].insert(0, _field_data(field_data))
        tree.write(path, encoding="utf-8", xml_declaration=True)


def _field_data(entries: Mapping[str, Any]) -> ElementTree.Element:
    element = ElementTree.Element("FieldData")
    for name, entry in entries.items():
        values = np.atleast_1d(entry)
        kind = {"U": "String", "f": "Float64"}.get(values.dtype.kind, "Int32")
        described = {"type": kind, "Name": name, "NumberOfTuples": str(len(values))}
        tag = "Array" if kind == "String" else "DataArray"
        if kind == "String":  # as the bytes of each string, and a zero after it
            values = np.frombuffer("".join(f"{text}\0" for text in values).encode(), np.int8)
        array = ElementTree.SubElement(element, tag, described, format="ascii")
        array.text = " ".join(map(str, values.astype(float if kind == "Float64" else int).tolist()))
    return element
