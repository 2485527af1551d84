"""Unpacking a zip that may come from anyone."""

import lzma
import shutil
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from ...errors import InputError
from ...progress import track
from .folder import is_clutter
from .limits import MAX_FILES, MAX_UNPACKED_BYTES


def unpack(source: Path, target: Path) -> None:
    """Write the zip's entries under `target`, as plain files: a link becomes a file that holds its target's name."""
    try:
        with zipfile.ZipFile(source) as archive:
            entries = archive.infolist()
            size = sum(entry.file_size for entry in entries)  # zipfile never yields more than an entry declares
            if len(entries) > MAX_FILES:
                raise InputError(f"{source.name} holds {len(entries)} files, and the limit is {MAX_FILES}.")
            if size > MAX_UNPACKED_BYTES:
                limit = f"the limit is {MAX_UNPACKED_BYTES / 1e9:.0f} GB"
                raise InputError(f"{source.name} unpacks to {size / 1e9:.0f} GB, and {limit}.")
            if size > shutil.disk_usage(target).free:
                raise InputError(f"{source.name} unpacks to {size / 1e9:.1f} GB, more than the disk has free.")
            for entry, parts in track([(entry, _parts(entry, source)) for entry in entries], "Unpacking"):
                if not parts or entry.filename.endswith(("/", "\\")) or any(map(is_clutter, parts)):
                    continue
                path = target.joinpath(*parts)
                path.parent.mkdir(parents=True, exist_ok=True)
                with archive.open(entry) as packed, path.open("wb") as file:
                    shutil.copyfileobj(packed, file)
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError, UnicodeError) as error:
        raise InputError(f"Cannot unpack {source.name}: {error}.") from error


def _parts(entry: zipfile.ZipInfo, source: Path) -> tuple[str, ...]:
    """The entry's folders and name, with either kind of slash."""
    name = entry.filename
    if not entry.flag_bits & 0x800:  # macOS writes UTF-8 names without setting the flag that says so
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    path = PureWindowsPath(name)
    if path.anchor or any(part == ".." or PureWindowsPath(part).drive for part in path.parts):
        raise InputError(f"{source.name} has an entry that climbs out of the zip: {name}")
    return path.parts
