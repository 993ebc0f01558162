from datetime import datetime

import pytest

from schemas.off_peak import OffPeak

NIGHT = ("22:00", "06:00")


def at(text):
    return round(datetime.fromisoformat(text).timestamp() * 1000)


@pytest.mark.parametrize(
    ("window", "now", "opens"),
    [
        (NIGHT, "2026-06-01T12:00+02:00", "2026-06-01T22:00+02:00"),
        (NIGHT, "2026-06-01T23:59+02:00", "2026-06-01T23:59+02:00"),
        (NIGHT, "2026-06-02T05:59+02:00", "2026-06-02T05:59+02:00"),
        (NIGHT, "2026-06-02T06:00+02:00", "2026-06-02T22:00+02:00"),
        (("01:00", "05:00"), "2026-06-01T23:00+02:00", "2026-06-02T01:00+02:00"),
        # Clocks jump from 02:00 to 03:00.
        (("02:30", "05:00"), "2026-03-29T00:00+01:00", "2026-03-29T03:00+02:00"),
        (("02:10", "02:50"), "2026-03-29T00:00+01:00", "2026-03-30T02:10+02:00"),
        (("04:00", "05:00"), "2026-03-28T12:00+01:00", "2026-03-29T04:00+02:00"),
        # Clocks show 02:00 to 03:00 twice.
        (("02:10", "02:20"), "2026-10-25T00:00+02:00", "2026-10-25T02:10+02:00"),
        (("02:10", "02:20"), "2026-10-25T02:30+02:00", "2026-10-25T02:10+01:00"),
    ],
)
def test_the_next_opening_follows_local_clocks(window, now, opens):
    off_peak = OffPeak(start=window[0], end=window[1], timezone="Europe/Berlin")
    assert off_peak.next_open(at(now)) == at(opens)
