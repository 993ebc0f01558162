"""The file formats that onetake can name. The list is closed, so it is safe as a metric label."""

from enum import StrEnum
from typing import Literal


class InputFormat(StrEnum):
    MP4 = "mp4"
    MOV = "mov"
    THREE_GP = "3gp"
    MKV = "mkv"
    WEBM = "webm"
    AVI = "avi"
    FLV = "flv"
    TS = "ts"
    PS = "ps"
    WMV = "wmv"
    OGG = "ogg"
    JPEG = "jpeg"
    PNG = "png"
    UNKNOWN = "unknown"


STILLS = (InputFormat.JPEG, InputFormat.PNG)
VIDEOS = tuple(each for each in InputFormat if each not in (*STILLS, InputFormat.UNKNOWN))

PictureFormat = Literal["avif", "webp", "jpeg"]
OutputFormat = Literal["avif", "webp", "jpeg", "png", "mp4", "webm"]

EXTENSIONS = {each.value: each for each in (*VIDEOS, *STILLS)} | {
    "m4v": InputFormat.MP4,
    "mts": InputFormat.TS,
    "m2ts": InputFormat.TS,
    "mpg": InputFormat.PS,
    "mpeg": InputFormat.PS,
    "vob": InputFormat.PS,
    "ogv": InputFormat.OGG,
    "jpg": InputFormat.JPEG,
}


def format_by_name(location: str) -> InputFormat:
    """A guess from the extension, which stands until an executor has seen the bytes."""
    extension = location.partition("?")[0].rpartition(".")[2]
    return EXTENSIONS.get(extension.lower(), InputFormat.UNKNOWN)
