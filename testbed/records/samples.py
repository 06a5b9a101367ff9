"""A recording's samples, a block at a time, and its metadata in SigMF's terms.

The ``sigmf`` package's own reader holds a compressed archive in memory, pairs the wrong files in an
archive of several recordings, and refuses a damaged recording outright.
"""

import hashlib
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate
from pathlib import PurePosixPath
from typing import Any

from testbed.core.errors import InputError
from testbed.core.units import Array
from testbed.records.sigmf_files import DATA, Files
from testbed.records.sigmf_metadata import Datatype, parse_datatype, parse_metadata


class Recording(ABC):
    """``datatype`` is given where a file's header states it; SigMF may have no such type."""

    def __init__(self, where: str, name: str, document: Any, datatype: Datatype | None) -> None:
        self.where = where
        self.name = PurePosixPath(name).stem
        self.document = document
        self.metadata = parse_metadata(document, where)
        overall, segments = self.metadata.overall, self.metadata.captures
        self.datatype = datatype or parse_datatype(overall.datatype, f"{where}: core:datatype")
        self.typed_by = None if datatype else "core:datatype"
        """What a person may have got wrong."""
        self.channels = overall.num_channels
        self.sample_rate_hz = rate if (rate := overall.sample_rate or 0) > 1e-9 else None
        self.frequency_hz = segments[0].frequency if segments else None
        self.others: list[str] = []
        """The further recordings of its archive or collection."""
        self.warnings: list[str] = []
        self.damage: list[str] = []
        self.count = 0
        """Samples in each channel."""

    @abstractmethod
    def contents(self, spans: Iterable[range]) -> Iterator[bytes]:
        """Spans should ascend: a compressed archive can only go back by starting again."""

    def blocks(self, spans: Iterable[range]) -> Iterator[Array]:
        """These samples in the file's own numbers, shaped as ``Datatype.decode`` gives them."""
        return (self.datatype.decode(content, self.channels) for content in self.contents(spans))

    def checksum_matches(self) -> bool | None:
        """None if there is nothing to compare."""
        return None


class Dataset(Recording):
    """Interleaved samples in a file, perhaps with other bytes before, among and after them."""

    def __init__(
        self,
        files: Files,
        name: str,
        document: Any,
        data: str | None = None,
        datatype: Datatype | None = None,
    ) -> None:
        super().__init__(files.prefix + name, name, document, datatype)
        overall, segments = self.metadata.overall, self.metadata.captures
        self._files = files
        self.data = data or self._find_data(name)
        components = self.channels * (1 + self.datatype.is_complex)
        self._sample_bytes = components * self.datatype.width
        # From sample _starts[k] on, _skipped[k] bytes of headers have gone before.
        headed = [segment for segment in segments if segment.header_bytes]
        self._starts = [0, *(segment.sample_start for segment in headed)]
        self._skipped = [0, *accumulate(segment.header_bytes for segment in headed)]
        if self.data:
            self._measure(files.sizes[self.data] - overall.trailing_bytes)

    @property
    def header_bytes(self) -> int:
        """Before the first sample."""
        return self._skipped[bisect_right(self._starts, 0) - 1]

    def contents(self, spans: Iterable[range]) -> Iterator[bytes]:
        assert self.data
        with self._files.open(self.data) as file:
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
                yield content

    def checksum_matches(self) -> bool | None:
        expected = self.metadata.overall.sha512
        if not (expected and self.data):
            return None
        with self._files.open(self.data) as file:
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
            raise InputError(f"{self._files.prefix}{self.data}: holds no samples; copy it again")
        if spare:
            self.damage.append("the file ends within a sample: it is cut short, or of another type")
        if any(segment.sample_start > self.count for segment in self.metadata.captures):
            self.damage.append(f"a capture segment starts after the {self.count:,} samples end")
