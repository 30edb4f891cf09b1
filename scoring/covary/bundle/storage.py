"""A bundle on disk: a flat folder of files named by checksum, and `manifest.json`, which is replaced last."""

import hashlib
import io
import json
import re
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from covary.bundle.manifest import FORMAT, Manifest
from covary.bundle.migrations import migrated
from covary.files import replacing
from covary.monitor.decoder import Decoder
from covary.monitor.parameters import MonitorArrays

MANIFEST = "manifest.json"
REPORT, CONFIG = "report.html", "config.toml"  # they lie beside a bundle, and are not needed to serve it
SHADOW = "shadow"  # a folder inside a model's, with a candidate that the server runs beside it
_PART = re.compile(r"(monitor|predict|arrays)-([0-9a-f]{16})\.(onnx|npz)")


class BundleError(ValueError):
    """A folder that does not hold a whole, working bundle."""


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    learned: MonitorArrays
    graphs: dict[str, bytes]  # "monitor", and "predict" if there are targets
    version: str = ""  # the manifest's checksum, once it has been stored


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def version_in(folder: Path) -> str | None:
    """Of the bundle in a folder, whole or not; None if it has no manifest."""
    try:
        return checksum((folder / MANIFEST).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None


def read(folder: Path) -> Bundle:
    if not (folder / MANIFEST).is_file():
        raise BundleError(f"{folder} is not a bundle: it has no {MANIFEST}")
    text = (folder / MANIFEST).read_bytes()
    try:
        stored = json.loads(text)
        if stored["format"] not in range(1, FORMAT + 1):
            raise BundleError(
                f"{folder} has bundle format {stored['format']!r}; this release reads {FORMAT}: upgrade covary"
            )
        needed = {"arrays", "monitor", *(["predict"] if stored.get("targets") else [])}
        if set(stored["files"]) != needed:
            raise BundleError(f"{folder / MANIFEST} must list the parts {', '.join(sorted(needed))}")
        parts = {part: _verified(folder, name) for part, name in stored["files"].items()}
        with np.load(io.BytesIO(parts.pop("arrays")), allow_pickle=False) as packed:
            stored, arrays = migrated(stored, dict(packed))
        manifest = Manifest.model_validate(stored)
    except BundleError:
        raise
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise BundleError(f"{folder / MANIFEST} is invalid at {where}: {first['msg']}") from None
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise BundleError(f"{folder / MANIFEST} is damaged: {error!r}") from None
    try:
        decoder = Decoder(*(arrays[f"decoder_{name}"] for name in Decoder._fields))
        learned = MonitorArrays(decoder, *(arrays[field.name] for field in fields(MonitorArrays)[1:]))
        learned.check(len(manifest.tags))
    except (KeyError, ValueError) as error:
        raise BundleError(f"the arrays in {folder} do not fit its manifest: {error}") from error
    return Bundle(manifest, learned, parts, checksum(text))


def write(bundle: Bundle, folder: Path) -> None:
    """Until the last step the folder holds the previous model whole, and after it the new one."""
    arrays = {f"decoder_{name}": array for name, array in bundle.learned.decoder._asdict().items()}
    arrays |= {field.name: getattr(bundle.learned, field.name) for field in fields(MonitorArrays)[1:]}
    packed = io.BytesIO()
    np.savez_compressed(packed, **arrays)
    parts = {"arrays": packed.getvalue(), **bundle.graphs}
    names = {part: f"{part}-{checksum(data)}.{'npz' if part == 'arrays' else 'onnx'}" for part, data in parts.items()}
    manifest = bundle.manifest.model_copy(update={"files": names})
    text = manifest.model_dump_json(indent=1).encode() + b"\n"
    _install(folder, {names[part]: data for part, data in parts.items()}, text)


def copy(source: Path, folder: Path, version: str) -> None:
    """Byte for byte, so that the version stays, whatever the format. A part that is damaged or missing is left out."""
    text, parts = (source / MANIFEST).read_bytes(), {}
    if checksum(text) != version:
        raise BundleError(f"{source} no longer holds version {version}; try again")
    for named in _PART.finditer(text.decode(errors="replace")):
        with suppress(BundleError):
            parts[named[0]] = _verified(source, named[0])
    _install(folder, parts, text)


def _install(folder: Path, parts: dict[str, bytes], manifest: bytes) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in (parts | {MANIFEST: manifest}).items():
        replace_file(folder / name, data)
    for path in folder.iterdir():
        if _PART.fullmatch(path.name) and path.name.encode() not in manifest:
            path.unlink()


def replace_file(path: Path, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


def _verified(folder: Path, name: str) -> bytes:
    named = _PART.fullmatch(name)
    if named is None or not (folder / name).is_file():
        raise BundleError(f"{folder} lacks {name}, which its manifest lists; is the copy complete?")
    data = (folder / name).read_bytes()
    if checksum(data) != named[2]:
        raise BundleError(f"{folder / name} is damaged: its checksum does not match")
    return data
