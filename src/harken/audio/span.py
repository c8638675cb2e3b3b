"""Part of a file as a file of its own, so that a tar's member is decoded in place."""

import os
from typing import BinaryIO


class FileSpan:
    def __init__(self, file: BinaryIO, offset: int, size: int) -> None:
        self._file, self._offset, self._size = file, offset, size
        self.seek(0)

    def tell(self) -> int:
        return self._file.tell() - self._offset

    def seek(self, position: int, whence: int = os.SEEK_SET) -> int:
        origin = {os.SEEK_SET: 0, os.SEEK_CUR: self.tell(), os.SEEK_END: self._size}[whence]
        self._file.seek(self._offset + max(origin + position, 0))
        return self.tell()

    def read(self, count: int) -> bytes:
        return self._file.read(max(min(count, self._size - self.tell()), 0))
