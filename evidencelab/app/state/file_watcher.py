"""Detects changes to a file, including its replacement by a rename."""

from pathlib import Path

from PySide6.QtCore import QFileSystemWatcher, QObject, QTimer, Signal

DEBOUNCE_MS = 300

type FileSignature = tuple[int, int, int] | None


def get_file_signature(path: Path) -> FileSignature:
    try:
        stat_result = path.stat()
    except OSError:
        return None
    return stat_result.st_mtime_ns, stat_result.st_size, stat_result.st_ino


class FileWatcher(QObject):
    changed = Signal()

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.path: Path | None = None
        self._signature: FileSignature = None
        self._watcher = QFileSystemWatcher(self)
        self._timer = QTimer(self, singleShot=True, interval=DEBOUNCE_MS)
        self._timer.timeout.connect(self._check_file)
        self._watcher.fileChanged.connect(self._schedule_check)
        self._watcher.directoryChanged.connect(self._schedule_check)

    def watch_file(self, path: Path | None, signature: FileSignature = None) -> None:
        """Watch `path`, or nothing if it is None.

        Take `signature` before reading the file, so that a change during the read is detected.
        """
        if watched_paths := self._watcher.files() + self._watcher.directories():
            self._watcher.removePaths(watched_paths)
        self.path, self._signature = path, signature or (get_file_signature(path) if path else None)
        if path and path.parent.is_dir():
            self._watcher.addPath(str(path.parent))
            self._schedule_check()

    def _schedule_check(self) -> None:
        if not self._timer.isActive():
            self._timer.start()

    def _check_file(self) -> None:
        if self.path is None or (signature := get_file_signature(self.path)) is None:
            return
        self._watcher.removePath(str(self.path))  # The path may now be a different inode.
        self._watcher.addPath(str(self.path))
        if signature != self._signature:
            self._signature = signature
            self.changed.emit()
