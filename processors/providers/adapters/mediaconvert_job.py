"""A plan, in the words of a MediaConvert job."""

from typing import Any

from processors.providers.adapter import Order
from processors.providers.calls import CallFailed, Result
from schemas.codes import Code
from schemas.offers import QualityProfile
from schemas.plans import CutPlan, NormalizePlan

# Those that stereo AAC-LC at 48 kHz may have.
_AAC_KBPS = (64, 80, 96, 112, 128, 160, 192, 224, 256, 288, 320, 384, 448, 512, 576)
_AUDIO = "Audio Selector 1"


def job_settings(order: Order, destination: str) -> dict[str, Any]:
    plan = order.plan
    assert isinstance(plan, CutPlan | NormalizePlan)
    source: dict[str, Any] = {
        "fileInput": order.sources[0],
        "timecodeSource": "ZEROBASED",
        # Left alone, MediaConvert ignores the rotation that phones record.
        "videoSelector": {"rotate": "AUTO"},
    }
    output: dict[str, Any] = {
        "containerSettings": {
            "container": "MP4",
            "mp4Settings": {"moovPlacement": "PROGRESSIVE_DOWNLOAD"},
        },
        "videoDescription": _picture(plan),
    }
    if isinstance(plan, CutPlan):
        start, end = plan.start_seconds, plan.start_seconds + plan.duration_seconds
        source["inputClippings"] = [
            {"startTimecode": _timecode(start), "endTimecode": _timecode(end)}
        ]
    if plan.audio == "keep":
        source["audioSelectors"] = {_AUDIO: {"defaultSelection": "DEFAULT"}}
        output["audioDescriptions"] = [_sound(plan.quality)]
    group = {"type": "FILE_GROUP_SETTINGS", "fileGroupSettings": {"destination": destination}}
    return {
        "timecodeConfig": {"source": "ZEROBASED"},
        "inputs": [source],
        "outputGroups": [{"outputGroupSettings": group, "outputs": [output]}],
    }


def _picture(plan: CutPlan | NormalizePlan) -> dict[str, Any]:
    short = plan.quality.short_side // 2 * 2
    long = round(short * 16 / 9 / 2) * 2
    if isinstance(plan, CutPlan):
        shapes = {"16:9": (long, short), "1:1": (short, short), "9:16": (short, long)}
        size, scaling = shapes[plan.aspect_ratio], "FILL" if plan.fit == "crop" else "DEFAULT"
    else:
        # Whatever the source's shape, its short side stays within the profile's.
        size, scaling = (long, short), "FIT_NO_UPSCALE"
    h264 = {"rateControlMode": "QVBR", "maxBitrate": plan.quality.video_kbps * 1000}
    return {
        "width": size[0],
        "height": size[1],
        "scalingBehavior": scaling,
        "codecSettings": {"codec": "H_264", "h264Settings": h264},
    }


def _sound(quality: QualityProfile) -> dict[str, Any]:
    kbps = min(_AAC_KBPS, key=lambda each: abs(each - quality.audio_kbps))
    aac = {"bitrate": kbps * 1000, "codingMode": "CODING_MODE_2_0", "sampleRate": 48_000}
    return {"audioSourceName": _AUDIO, "codecSettings": {"codec": "AAC", "aacSettings": aac}}


def _timecode(seconds: float) -> str:
    # A fraction would have to be given in frames, at a rate that we do not know.
    if seconds % 1 or seconds >= 86_400:
        raise CallFailed(Result.REFUSED, code=Code.INVALID_OPTIONS)
    minutes, seconds = divmod(int(seconds), 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}:00"
