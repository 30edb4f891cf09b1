"""Where a unit is kept in Redis: the names of its keys, and its record's stamp."""

import os
from functools import lru_cache
from urllib.parse import quote, unquote

from covary_service.stores.stored_unit import UnitKey

UNIT_PREFIX = "covary:unit:"
# A record starts with its stamp: the replica that scored its last row, then a random number.
OWNER_SIZE, STAMP_SIZE = 8, 16
NOBODY = bytes(OWNER_SIZE)

# Bytes before an item of history, without which two equal items would be one member of their sorted set.
NUMBER_SIZE = 8


def new_stamp(owner: bytes) -> bytes:
    return owner + os.urandom(STAMP_SIZE - OWNER_SIZE)


def unit_of(name: bytes) -> UnitKey:
    model, _, unit = name.decode(errors="replace").removeprefix(UNIT_PREFIX).partition(":")
    return UnitKey(unquote(model), unquote(unit))


def stream_key(key: UnitKey, stream: str) -> str:
    return f"covary:history:{unit_keys(key)[0].removeprefix(UNIT_PREFIX)}:{stream}"


@lru_cache(maxsize=16_384)
def unit_keys(key: UnitKey) -> tuple[str, str]:
    """The keys of a unit's record and of its answers. Quoting keeps a colon in a name from reaching another's."""
    model, unit = (quote(name, safe="") for name in key)
    return f"{UNIT_PREFIX}{model}:{unit}", f"covary:answers:{model}:{unit}"
