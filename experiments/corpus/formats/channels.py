"""Mix channels down to mono: their mean, unless it would cancel the sound or a dead channel would weaken it."""

import numpy as np

WINDOW_SECONDS = 0.25  # polarity is judged in windows, since it can change with the microphone or the speaker
DEAD = 1e-4  # a channel with less than this share of the loudest one's power (40 dB below it) is dead
OPPOSED = -0.5  # the agreement under which the mean of two channels loses over 6 dB
MIRRORED = -0.98  # a correlation that a miswired cable gives, and two microphones in a room do not
LEAST_MIRRORED = 0.1  # the share of the sound that must be mirrored where the rest is not


class Downmix:
    """Mixes one stretch of audio at the sample rate ``rate``, and learns on the way whether the mean was right.

    With ``only``, it takes the channel of that number, from 0, and mixes nothing.

    Attributes:
        inverted: Whether ``review`` found a channel that cancels another.
        dead: The number of dead channels that ``review`` found.
    """

    def __init__(self, rate: int, only: int | None = None) -> None:
        self._only = only
        self._stride = 17 if rate <= 24_000 else 47  # primes, so that no round frequency is always met in one phase
        self._window = max(round(WINDOW_SECONDS * rate / self._stride), 2)
        self._probes: list[np.ndarray] = []
        self._weights: np.ndarray | None = None  # [windows, channels]
        self._place = 0
        self.inverted, self.dead = False, 0

    def mix(self, block: np.ndarray) -> np.ndarray:
        """Return the mono samples of the next ``block``, whose shape is [samples, channels]."""
        if block.shape[1] == 1 or self._only is not None:
            return np.ascontiguousarray(block[:, min(self._only or 0, block.shape[1] - 1)])
        first, self._place = self._place, self._place + len(block)
        with np.errstate(all="ignore"):  # samples that are not finite are refused later
            if self._weights is None:
                self._probes.append(block[-first % self._stride :: self._stride].copy())
                return sum(block.T[1:], block.T[0]) / block.shape[1]  # FFmpeg's own downmix is 3 dB louder
            windows = np.arange(first, self._place) // (self._window * self._stride)
            return np.einsum("sc,sc->s", block, self._weights.take(windows, axis=0, mode="clip"))

    def review(self) -> bool:
        """Tell whether the mean was wrong. If it was, mixing the same blocks again gives the right samples."""
        probes, self._probes, self._place = self._probes, [], 0
        if not probes:
            return False
        planes = np.concatenate([probe.T for probe in probes], axis=1)
        size = min(self._window, planes.shape[1])
        windows = np.ascontiguousarray(planes[:, : planes.shape[1] // size * size]).reshape(len(planes), -1, size)
        with np.errstate(all="ignore"):
            windows -= windows.mean(2, keepdims=True)
            power = np.einsum("cws,cws->cw", windows, windows)
            totals = power.sum(1)
            live = ~(totals < DEAD * totals.max())
            loudest = (totals > 0.9 * totals.max()).argmax()  # of two that are about equal, the first keeps its sign
            shared = np.einsum("cws,ws->cw", windows, windows[loudest])
            # Agreement is 1 for a copy of the loudest channel, -1 for its negative, and 0 if unrelated or faint.
            agreement = 2 * shared / (power + power[loudest])
            opposed = 2 * shared.sum(1) / (totals + totals[loudest]) < OPPOSED
            level = np.sqrt(power[loudest])
            mirrored = (agreement < OPPOSED) & (shared < MIRRORED * np.sqrt(power) * level)
            suspect = opposed | (mirrored @ level > LEAST_MIRRORED * level.sum())
        self.inverted, self.dead = bool(suspect.any()), int((~live).sum())
        if self.inverted or self.dead:
            flipped = suspect[:, None] & np.where(abs(agreement) > -OPPOSED, agreement < 0, opposed[:, None])
            # A dead channel stays in the sum, so nothing that it holds is lost.
            self._weights = (np.where(flipped.T, -1, 1) / live.sum()).astype(np.float32)
        return self._weights is not None
