"""Kafka's hash of a key. aiokafka's reads a byte at a time, and takes three times as long."""

import struct

_SEED = 0x9747B28C
_FACTOR = 0x5BD1E995
_MASK = 0xFFFFFFFF


def murmur2(key: bytes) -> int:
    words, rest = divmod(len(key), 4)
    mixed = _SEED ^ len(key)
    for word in struct.unpack_from(f"<{words}I", key):
        product = word * _FACTOR & _MASK
        mixed = (mixed * _FACTOR ^ (product ^ product >> 24) * _FACTOR) & _MASK
    if rest:
        mixed = (mixed ^ int.from_bytes(key[-rest:], "little")) * _FACTOR & _MASK
    mixed = (mixed ^ mixed >> 13) * _FACTOR & _MASK
    return mixed ^ mixed >> 15
