"""Files are written whole, and keep their permissions."""

import errno
import os
from pathlib import Path

import pytest
from helpers.files import create_file, replace_file


@pytest.fixture
def old(tmp_path):
    (tmp_path / "old.txt").write_text("old")
    return tmp_path / "old.txt"


def mode(path):
    return path.stat().st_mode & 0o777


@pytest.mark.parametrize("wanted", [0o600, 0o664, 0o444, 0o755])
def test_a_replaced_file_and_a_copy_of_it_keep_its_mode(old, wanted):
    old.chmod(wanted)
    os.utime(old, (0, 0))
    replace_file(old, b"new")
    copy = create_file(old, b"new", like=old)
    assert (mode(old), mode(copy), old.read_text()) == (wanted, wanted, "new")
    assert old.stat().st_mtime > 0


def test_a_new_file_gets_the_usual_mode(old):
    replace_file(new := old.with_name("new.txt"), b"new")
    assert mode(new) == mode(create_file(old, b"new")) == mode(old)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_replaced_file_keeps_its_owner_and_group(old):
    os.chown(old, 1234, 5678)
    replace_file(old, b"new")
    assert (old.stat().st_uid, old.stat().st_gid) == (1234, 5678)


def test_private_content_is_never_in_a_file_that_others_can_read(old, monkeypatch):
    old.chmod(0o600)
    modes = []
    monkeypatch.setattr(Path, "write_bytes", lambda path, _: modes.append(mode(path)))
    replace_file(old, b"new")
    assert modes == [0o600]


def test_a_symbolic_link_stays_a_link(old):
    (link := old.with_name("link.txt")).symlink_to(old)
    replace_file(link, b"new")
    assert link.is_symlink() and old.read_text() == "new"


def test_the_same_content_is_not_written_again_but_counts_as_new(old):
    os.utime(old, (0, 0))
    inode = old.stat().st_ino
    replace_file(old, b"old")
    assert old.stat().st_ino == inode and old.stat().st_mtime > 0


@pytest.mark.parametrize("write", [create_file, replace_file])
def test_a_kill_at_the_last_step_leaves_no_empty_file(tmp_path, monkeypatch, write):
    def killed(*_):
        raise KeyboardInterrupt

    for step in ("replace", "rename", "hardlink_to"):
        monkeypatch.setattr(Path, step, killed)
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / "new.txt", b"new")
    assert not (tmp_path / "new.txt").exists()


def test_nothing_is_overwritten_on_a_file_system_without_hard_links(old, monkeypatch):
    def refused(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(Path, "hardlink_to", refused)
    create_file(old, b"new")
    files = {path.name: path.read_text() for path in old.parent.iterdir()}
    assert files == {"old.txt": "old", "old-2.txt": "new"}
