"""The files of NIST's Biometric Experimentation Environment, as FRGC and OpenBR use them: matrices and sigsets."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

import numpy as np

from sellion.errors import DatasetError
from sellion.evaluation.listing import Listing
from sellion.evaluation.tally import Trial

GENUINE, IMPOSTOR, IGNORED = 0xFF, 0x7F, 0x00
_ORDER_MARK = (0x12345678).to_bytes(4, "little")
_SIZE = rb"M(?P<cell>[FB])[ \t]*(?P<rows>\d{1,18})[ \t]+(?P<columns>\d{1,18})(?P<rest>[^\n]*)\n"
_HEADER = re.compile(rb"(?P<kind>[SDM]2)[ \r]*\n(?P<target>[^\n]*)\n(?P<query>[^\n]*)\n *" + _SIZE)
# FRGC's time: after any audit trail, the query comes first, and two binary integers stand before the size.
_OLDER_HEADER = re.compile(
    rb"(?<![^\n\0])(?P<query>[^\n\0]*)\n(?P<target>[^\n\0]*)\n\0(?s:.{4})(?P<one>\x01\0\0\0|\0\0\0\x01)" + _SIZE
)
_LONGEST_HEADER = 2**20
_NAMESPACE = "http://www.bee-biometrics.org/schemas/sigset/0.1"
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True, eq=False)
class Matrix:
    path: Path
    cells: np.ndarray  # queries by targets: float32 scores, or the bytes of a mask
    is_distance: bool
    target: str  # the file names of its sigsets
    query: str

    @classmethod
    def read(cls, path: Path) -> "Matrix":
        try:
            with path.open("rb") as file:
                head = file.read(_LONGEST_HEADER)
                header = _HEADER.match(head) or _OLDER_HEADER.search(head)
                if not header:
                    raise DatasetError(f"{path}: it has no BEE header; give a binary .mtx file of FRGC's or OpenBR's")
                file.seek(header.end())
                data = np.fromfile(file, np.uint8)
        except OSError as error:
            raise DatasetError(f"{path}: {error.strerror}; check the path and its permissions") from error
        is_big_endian = _ORDER_MARK[::-1] in header["rest"] or header.groupdict().get("one") == b"\0\0\0\1"
        dtype = np.dtype("u1" if header["cell"] == b"B" else ">f4" if is_big_endian else "<f4")
        shape = int(header["rows"]), int(header["columns"])
        if len(data) != shape[0] * shape[1] * dtype.itemsize:
            raise DatasetError(f"{path}: it does not hold the {shape[0]} x {shape[1]} cells it states; copy it again")
        kind, target, query = header.groupdict().get("kind"), header["target"].strip(), header["query"].strip()
        target_name, query_name = (PureWindowsPath(name.decode(errors="replace")).name for name in (target, query))
        return cls(path, data.view(dtype).reshape(shape), kind == b"D2", target_name, query_name)

    def scans(self, listing: Listing, query: Path | None, target: Path | None) -> tuple[np.ndarray, np.ndarray]:
        """The scans of the rows and the columns: by the sigsets given, else those beside it, else all in order."""
        sides = []
        for given, name, count in zip((query, target), (self.query, self.target), self.cells.shape, strict=True):
            sigset = given or self.path.parent / name
            listed = given or (sigset.suffix.lower() == ".xml" and sigset.is_file())
            sides.append(read_sigset(sigset, listing) if listed else np.arange(len(listing)))
            if len(sides[-1]) != count:
                raise DatasetError(
                    f"{self.path}: it is for {count} scans, but {sigset if listed else 'the data set'} has"
                    f" {len(sides[-1])}; give its own sigsets ({self.target} and {self.query})"
                ).mended_by("target", "query")
        return sides[0], sides[1]


def read_masks(
    masks: Mapping[str, Path], listing: Listing, query: Path | None, target: Path | None
) -> dict[str, Trial]:
    """The comparisons that each mask selects."""
    trials = {}
    for name, path in masks.items():
        mask = Matrix.read(path)
        if mask.cells.itemsize != 1 or not np.isin(mask.cells, (GENUINE, IMPOSTOR, IGNORED), kind="table").all():
            raise DatasetError(f"{path}: this is not a mask; give a .mtx file of the bytes 0xFF, 0x7F and 0")
        probes, references = mask.scans(listing, query, target)
        wanted = mask.cells != IGNORED
        same = listing.people[probes, None] == listing.people[references]
        if (wrong := wanted & (same != (mask.cells == GENUINE))).any():
            row, column = np.unravel_index(wrong.argmax(), wrong.shape)
            raise DatasetError(
                f"{path}: it and the data set disagree on whether {listing.names[probes[row]]} and"
                f" {listing.names[references[column]]} are one person; check the labels and the sigsets"
            ).mended_by("target", "query")
        rows, columns = wanted.any(1), wanted.any(0)
        trials[name] = Trial(probes[rows], references[columns], wanted[rows][:, columns])
    return trials


def read_sigset(path: Path, listing: Listing) -> np.ndarray:
    """The scan of each signature. One may also name a photograph, which is passed over."""
    try:
        root = ElementTree.parse(path).getroot()
    except OSError as error:
        raise DatasetError(f"{path}: {error.strerror}; check the path and its permissions") from error
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise DatasetError(f"{path}: it is not XML ({error}); give a BEE sigset") from error
    scans: list[int | None] = []
    for signature in (element for element in root if element.tag.endswith("biometric-signature")):
        files = [element.attrib["file-name"] for element in signature.iter() if "file-name" in element.attrib]
        found = {listing.find(file, path, by_file_name=True) for file in files} - {None}
        # FRGC's sigsets for experiment 3 name 02463d452.sfi and 02463d453.t.sfi, where the scan is 02463d452.abs.
        stems = (re.sub(r"\.[^/\\]*$", "", file) for file in files)
        found = found or {listing.find(stem, path, by_file_name=True) for stem in stems} - {None}
        if len(found) != 1:
            raise DatasetError(
                f"{path}: signature {len(scans) + 1} ({', '.join(files)}) names {len(found)} test scans, not one;"
                " give the sigset of this data set, with all of its scans in place"
            )
        scans += found
    if not scans:
        raise DatasetError(f"{path}: it has no biometric-signature; give a BEE sigset")
    return np.array(scans)


def write_sigset(path: Path, people: Sequence[str], files: Sequence[str]) -> None:
    root = ElementTree.Element("biometric-signature-set", xmlns=_NAMESPACE)
    for person, file in zip(people, files, strict=True):
        person, file = (_NOT_IN_XML.sub(lambda found: ascii(found[0])[1:-1], text) for text in (person, file))
        signature = ElementTree.SubElement(root, "biometric-signature", name=person)
        details = {"name": file, "modality": "3Dface", "file-name": file, "file-format": Path(file).suffix[1:]}
        ElementTree.SubElement(signature, "presentation", details)
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(path, "utf-8", xml_declaration=True)


def write_matrix(path: Path, sigset: str, count: int, blocks: Iterable[np.ndarray], is_mask: bool = False) -> None:
    """A square matrix of similarities, or a mask, from runs of its rows."""
    with path.open("wb") as file:
        kind, cell, dtype = ("M2", "MB", "u1") if is_mask else ("S2", "MF", "<f4")
        file.write(f"{kind}\n{sigset}\n{sigset}\n{cell} {count} {count} ".encode() + _ORDER_MARK + b"\n")
        for block in blocks:
            file.write(np.ascontiguousarray(block, dtype).data)
