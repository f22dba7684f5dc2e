"""`vartrack cache`"""

import time

from vartrack._disk.store import GRAPHS, NOTES, Store
from vartrack._errors import CommandError


def run(clears: bool) -> int:
    try:
        store = Store()
    except ValueError as error:
        raise CommandError(str(error)) from None
    if clears:
        store.clear()
        if store.files(GRAPHS, NOTES):
            raise CommandError(f"cannot remove the files in {store.folder}")
    graphs, size = store.files(GRAPHS), sum(file.size for file in store.files(GRAPHS, NOTES))
    print(f"Folder:  {store.folder}" + (" (not used: another user can write to it)" if store.is_exposed() else ""))
    print(f"Size:    {size / 2**20:.1f} MiB of at most {store.limit >> 20} MiB")
    print(f"Graphs:  {len(graphs)}")
    for file in reversed(graphs):
        used = time.strftime("%Y-%m-%d %H:%M", time.localtime(file.used))
        print(f"  {used}  {file.size / 1024:7.0f} KiB  {store.title_of(file)}")
    return 0
