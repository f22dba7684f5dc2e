"""Whatever happens to the folder costs only time."""

import errno
import os
import random

import pytest

from vartrack._cli import main
from vartrack._disk.store import GRAPHS, Store, location

NAME = f"{GRAPHS}/key/variant"


def test_the_folder_follows_the_variables(monkeypatch, folder):
    assert location() == folder
    monkeypatch.delenv("VARTRACK_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", "/xdg")
    assert str(location()) == "/xdg/vartrack"
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setenv("HOME", "/home/someone")
    assert str(location()) == "/home/someone/.cache/vartrack"


def test_all_of_it_is_private(folder):
    store = Store()
    with store.alone_with("key"):
        store.write(NAME, 1)
    assert store.read(NAME) == 1
    assert not any(path.stat().st_mode & 0o077 for path in (folder, *folder.rglob("*")))


def test_a_folder_that_others_can_write_is_not_used(folder):
    store = Store()
    store.write(NAME, 1)
    folder.chmod(0o777)
    with pytest.warns(RuntimeWarning, match="another user can write"):
        assert store.read(NAME) is None
    store.write(NAME, 2)
    folder.chmod(0o755)
    assert store.read(NAME) == 1


def test_a_file_of_another_users_is_not_read(folder, monkeypatch):
    store = Store()
    store.write(NAME, 1)
    (folder / NAME).chmod(0o666)
    assert store.read(NAME) is None
    (folder / NAME).chmod(0o600)
    os.chown(folder / NAME, 12345, -1) if os.geteuid() == 0 else monkeypatch.setattr(os, "geteuid", lambda: 12345)
    assert not store._is_usable() or store.read(NAME) is None


@pytest.mark.parametrize("seed", range(20))
def test_a_damaged_entry_is_a_miss(folder, seed):
    store, choose = Store(), random.Random(seed)
    store.write(NAME, list(range(100)), "title")
    data = bytearray((folder / NAME).read_bytes())
    place = choose.randrange(len(data))
    data[place:] = b"" if seed % 2 else [data[place] ^ 1 << choose.randrange(8), *data[place + 1 :]]
    (folder / NAME).write_bytes(data)
    assert store.read(NAME) is None


def test_an_entry_under_another_name_is_a_miss(folder):
    Store().write(NAME, 1)
    (folder / NAME).rename(folder / f"{NAME}2")
    assert Store().read(f"{NAME}2") is None


def test_a_full_disk_keeps_the_old_entry_and_no_draft(monkeypatch):
    def refuse(*paths):
        raise OSError(errno.ENOSPC, "full")

    store = Store()
    store.write(NAME, 1)
    monkeypatch.setattr(os, "replace", refuse)
    store.write(NAME, 2)
    assert store.read(NAME) == 1 and len(store.files(GRAPHS)) == 1


def test_a_file_in_the_folders_place(folder):
    folder.write_text("mine")
    with Store().alone_with("key"):
        Store().write(NAME, 1)
    assert Store().read(NAME) is None and folder.read_text() == "mine"


def test_what_was_used_least_recently_goes(folder, monkeypatch):
    monkeypatch.setenv("VARTRACK_CACHE_MIB", "1")
    store = Store()
    for age, key in enumerate("abc"):
        store.write(f"{GRAPHS}/{key}/x", bytes(400_000))
        os.utime(folder / GRAPHS / key / "x", (age, age))
    store.read(f"{GRAPHS}/a/x")
    store.trim()
    assert sorted(os.listdir(folder / GRAPHS)) == ["a", "c"]


def test_the_command_lists_and_clears(folder, capsys):
    Store().write(NAME, bytes(1 << 20), "Block.forward\x1b[2J")
    (folder / "mine").write_text("")
    assert main(["cache"]) == 0
    listing = capsys.readouterr().out
    assert all(part in listing for part in (str(folder), "1.0 MiB of", "Graphs:  1", "Block.forward[2J"))
    assert main(["cache", "--clear"]) == 0
    assert "Graphs:  0" in capsys.readouterr().out and (folder / "mine").exists()


def test_a_bad_limit_is_named(monkeypatch, capsys):
    monkeypatch.setenv("VARTRACK_CACHE_MIB", "2G")
    assert main(["cache"]) == 2
    assert "VARTRACK_CACHE_MIB" in capsys.readouterr().err
