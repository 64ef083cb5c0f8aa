import os

import pytest

from evidencelab.errors import InputError
from evidencelab.files import write_file
from evidencelab.spreadsheets import escape_formula


def test_text_replaces_a_file_as_utf8_and_keeps_its_permissions(tmp_path):
    path = tmp_path / "out.txt"
    path.write_text("old")
    path.chmod(0o600)
    mode = path.stat().st_mode
    assert write_file(path, "σ\r\n") == path
    assert (path.read_bytes(), path.stat().st_mode) == ("σ\r\n".encode(), mode)
    assert list(tmp_path.iterdir()) == [path]


def test_full_disk_keeps_old_file_and_removes_temporary_file(tmp_path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "out.txt"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(InputError, match="no space left"):
        write_file(path, b"new")
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["missing/out.txt", "."])
def test_rejects_unwritable_paths(tmp_path, name):
    with pytest.raises(InputError, match="choose another path"):
        write_file(tmp_path / name, "text")


def test_escapes_formulas():
    texts = ["=1+1", " @x", "\t-2", "a=b"]
    assert [*map(escape_formula, texts)] == ["'=1+1", "' @x", "'\t-2", "a=b"]
