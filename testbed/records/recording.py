"""Reading any SigMF recording, a block at a time.

The ``sigmf`` package's own reader holds a compressed archive in memory, pairs the wrong files in an
archive of several recordings, and refuses a damaged recording outright.
"""

import hashlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path, PurePosixPath
from typing import Any

from testbed.core.errors import InputError
from testbed.core.units import Array
from testbed.records.sigmf_files import DATA, META, Files, folder_files, open_files
from testbed.records.sigmf_metadata import parse_datatype, parse_metadata


class Recording:
    def __init__(self, files: Files, name: str, document: Any, data: str | None = None) -> None:
        self._files = files
        self.where = files.prefix + name
        self.name = PurePosixPath(name).stem
        self.document = document
        self.metadata = parse_metadata(document, self.where)
        overall, segments = self.metadata.overall, self.metadata.captures
        self.datatype = parse_datatype(overall.datatype, f"{self.where}: core:datatype")
        self.channels = overall.num_channels
        self.sample_rate_hz = rate if (rate := overall.sample_rate or 0) > 1e-9 else None
        self.frequency_hz = segments[0].frequency if segments else None
        self.others: list[str] = []
        """The further recordings of its archive or collection."""
        self.damage: list[str] = []
        self.count = 0
        """Samples in each channel."""
        self._data = data or self._find_data(name)
        components = self.channels * (1 + self.datatype.is_complex)
        self._sample_bytes = components * self.datatype.component.itemsize
        # From sample _starts[k] on, _skipped[k] bytes of headers have gone before.
        headed = [segment for segment in segments if segment.header_bytes]
        self._starts = [0, *(segment.sample_start for segment in headed)]
        self._skipped = [0, *accumulate(segment.header_bytes for segment in headed)]
        if self._data:
            self._measure(files.sizes[self._data] - overall.trailing_bytes)

    def blocks(self, spans: Iterable[range]) -> Iterator[Array]:
        """These samples in the file's own numbers, shaped as ``Datatype.decode`` gives them.

        Spans should ascend: a compressed archive can only go back by starting again.
        """
        assert self._data
        with self._files.open(self._data) as file:
            for span in spans:
                pieces, at = [], span.start
                while at < span.stop:
                    index = bisect_right(self._starts, at)
                    stop = min([span.stop, *self._starts[index : index + 1]])
                    file.seek(at * self._sample_bytes + self._skipped[index - 1])
                    pieces.append(file.read((stop - at) * self._sample_bytes))
                    at = stop
                content = b"".join(pieces)
                if len(content) != len(span) * self._sample_bytes:
                    raise InputError(f"{self.where}: the samples end early; copy them again")
                yield self.datatype.decode(content, self.channels)

    def checksum_matches(self) -> bool | None:
        """None if there is nothing to compare."""
        expected = self.metadata.overall.sha512
        if not (expected and self._data):
            return None
        with self._files.open(self._data) as file:
            return hashlib.file_digest(file, "sha512").hexdigest() == expected.lower()

    def _find_data(self, name: str) -> str | None:
        overall = self.metadata.overall
        folder, slash, _ = name.rpartition("/")
        wanted = folder + slash + (overall.dataset or self.name + DATA)
        found = self._files.named(wanted)
        if found is None and not overall.metadata_only:
            raise InputError(
                f"{self.where}: its samples, {wanted!r:.200}, are missing; put that file beside it"
            )
        return found

    def _measure(self, size: int) -> None:
        last = max(
            index
            for index, start in enumerate(self._starts)
            if not index or start * self._sample_bytes + self._skipped[index - 1] < size
        )
        count, spare = divmod(size - self._skipped[last], self._sample_bytes)
        self.count = max(count, self._starts[last])
        if not self.count:
            raise InputError(f"{self._files.prefix}{self._data}: holds no samples; copy it again")
        if spare:
            self.damage.append("the file ends within a sample: it is cut short, or of another type")
        if any(segment.sample_start > self.count for segment in self.metadata.captures):
            self.damage.append(f"a capture segment starts after the {self.count:,} samples end")


@contextmanager
def open_recording(path: Path, chosen: str | None = None) -> Iterator[Recording]:
    """Of the several in an archive or collection, the ``chosen`` one or else the first."""
    with open_files(path) as (files, names):
        stems = {name[: -len(META)]: name for name in names}
        matching = [stem for stem in stems if chosen in (None, stem, PurePosixPath(stem).name)]
        if not matching:
            raise InputError(f"--recording: {path} has no {chosen!r}; choose from {listed(stems)}")
        name = stems.pop(matching[0])
        recording = Recording(files, name, files.read_json(name))
        recording.others = list(stems)
        yield recording


def bare_recording(path: Path, datatype: str, sample_rate_hz: float | None) -> Recording:
    """A file of samples with no metadata."""
    parse_datatype(datatype, "--datatype")
    if not path.is_file() or path.suffix.lower() == META:
        raise InputError(f"{path}: not a file of samples; with --datatype, name one")
    overall = {"core:version": "1.2.0", "core:datatype": datatype.strip().lower()}
    rate = {"core:sample_rate": sample_rate_hz} if sample_rate_hz else {}
    document = {"global": overall | rate, "captures": [], "annotations": []}
    return Recording(folder_files(path.parent), path.name, document, data=path.name)


def listed(names: Iterable[str], most: int = 8) -> str:
    shown = [repr(name) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if shown[most:] else "")
