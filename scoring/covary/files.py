"""Replacing a file whole, and reading text that any editor or shell may have saved."""

import codecs
import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Readers see the old content or the new, also after a power cut. A file that exists keeps its own mode."""
    # Not from `tempfile`: what it makes is private, and on Windows a file keeps that ACL when it is moved.
    new = path.with_name(f".covary-{secrets.token_hex(8)}")
    kept = stat.S_IMODE(path.stat().st_mode) if path.exists() else None
    try:
        with open(new, "xb", opener=lambda name, flags: os.open(name, flags, kept or mode)) as file:
            if kept:
                new.chmod(kept)  # the umask may have narrowed it
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(new, path)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):  # a failed write names no file
            error.filename = str(path)
        raise
    finally:
        new.unlink(missing_ok=True)


def decode(data: bytes) -> str:
    """UTF-8, or UTF-16 with a byte-order mark, as PowerShell's `>` writes it. Other bytes become U+FFFD."""
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if wide else "utf-8-sig", errors="replace")


def read_text(path: Path) -> str:
    """The error quotes none of the file, which may be a secret."""
    text = decode(path.read_bytes())
    if "\ufffd" in text or "\0" in text:
        raise ValueError(f"{path} is not text in UTF-8 or UTF-16: save it as UTF-8")
    return text
