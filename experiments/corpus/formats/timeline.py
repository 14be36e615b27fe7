"""Keep audio on its file's clock, so that time marks point at the right sound.

A call that drops out leaves a gap in the timestamps, and a camera may start its sound after its picture. Players show
silence there, but a decoder joins the two sides, which moves everything later to an earlier time.
"""

from array import array
from collections.abc import Iterable, Iterator

import av
import numpy as np

from experiments.corpus.recording import SAMPLE_RATE

TIMED = ("mov", "matroska", "ogg", "asf", "avi", "flv", "mpeg", "mpegts", "mxf", "rm", "amr")  # others count samples
LEAST_GAP = 0.1  # seconds; smaller gaps are filled once they add up to this
CODEC_DELAY = 0.3  # seconds; a track may start this late just because its codec drops the first frames
LATEST_START = 60  # seconds; a file in which everything starts later is an excerpt that kept its source's clock
RESTART = 1  # seconds by which a clock must fall behind to count as restarted, as in files that were joined


class Timeline:
    """Follows the timestamps of one track.

    Args:
        kind: FFmpeg's first name for the file's format.
        start: The first timestamp of any track in the file, in seconds.

    Attributes:
        origin: The timestamp at which a player's clock shows zero.
    """

    def __init__(self, kind: str, start: float) -> None:
        self._kind = kind
        self.origin = 0 if kind in ("mov", "matroska") and start < LATEST_START else start
        self._places, self._stamps = array("d"), array("d")  # seconds decoded before each frame, and its timestamp

    def follow(self, frames: Iterable[av.AudioFrame]) -> Iterable[av.AudioFrame]:
        """Pass ``frames`` on, and note their timestamps."""
        return self._noting(frames) if self._kind in TIMED else frames

    def _noting(self, frames: Iterable[av.AudioFrame]) -> Iterator[av.AudioFrame]:
        place = 0.0
        for frame in frames:
            if (stamp := frame.time) is not None:
                self._places.append(place)
                self._stamps.append(stamp)
            place += frame.samples / frame.rate
            yield frame

    def gaps(self) -> list[tuple[int, int]]:
        """Return the place in the decoded samples and the length, both at 16 kHz, of each stretch that is missing."""
        places = np.asarray(self._places)
        lags = np.asarray(self._stamps) - places - self.origin
        if len(lags) and 0 < lags[0] < CODEC_DELAY:
            lags -= lags[0]
        found = []
        while len(lags):
            behind = np.flatnonzero(lags < min(lags[0], 0) - RESTART)
            end = behind[0] if len(behind) else len(lags)
            # A frame that is late while later ones are on time is jitter, so only a lag that lasts is a gap.
            lasting, filled = np.minimum.accumulate(lags[:end][::-1])[::-1], 0.0
            while (at := np.searchsorted(lasting, filled + LEAST_GAP)) < end:
                found.append((round(places[at] * SAMPLE_RATE), round((lasting[at] - filled) * SAMPLE_RATE)))
                filled = lasting[at]
            places, lags = places[end:], lags[end:] - lags[end : end + 1]
        if self._kind == "ogg" and found and found[0][0] < SAMPLE_RATE and found[0][1] > LATEST_START * SAMPLE_RATE:
            return found[1:]  # FFmpeg reports the first frames of a Vorbis excerpt at zero
        return found


def with_silence(samples: np.ndarray, gaps: list[tuple[int, int]]) -> np.ndarray:
    """Return ``samples`` with zeros in each of the ``gaps`` that ``Timeline.gaps`` found."""
    parts = np.split(samples, [place for place, _ in gaps])
    later = (piece for (_, size), part in zip(gaps, parts[1:], strict=True) for piece in (np.zeros(size, "f"), part))
    return np.concatenate([parts[0], *later])
