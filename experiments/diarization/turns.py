"""Divides the speech in a recording among its speakers, a frame of 10 ms at a time."""

from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.fft import dct
from scipy.ndimage import median_filter

from experiments.corpus.recording import Spans
from experiments.diarization import segments, voices
from experiments.features.markers.frames import RATE, levels, runs
from experiments.features.spectra import decibels
from experiments.transcription.voice import speech_frames

HOP = 40  # The frames from one window of the speaker encoder to the next.
VOICE_WEIGHT = 8.0  # Of a window's cosine, against the log-likelihood of a frame's spectrum.
SPECTRUM_WEIGHT, SPECTRUM_LIMIT = 0.25, 4.0
SEGMENT_HOP = segments.LENGTH // 4
SEGMENT_WEIGHT, INTERRUPTION_WEIGHT = 2.0, 3.0  # Of a speaker's probability in the segments, with voices and without.
DIFFERENT = 0.9  # The likeness up to which voices are accepted whatever the segments say.
BETTER = 0.01  # The share of the speech by which others must fit the segments better than interruptions do.
MOST_INTERRUPTIONS = 0.2  # As a share of the speech. A voice that says more, yet was not found, is like the main one.
SWITCH, SWITCH_AT_PAUSE = 25.0, 5.0  # The cost of a change of speaker, in the same units.
COEFFICIENTS, COMPONENTS, FITTED_FRAMES = 20, 8, 6000  # Of the Gaussian mixture that models each speaker's spectrum.
FAINTEST = -12  # In decibels under the mix. A channel that is fainter still is no more surely someone else's.
DISTINCT = 4  # In decibels. A channel's level against the mix varies by more if two people each have their own.


class Speech(NamedTuple):
    """The numbers of the ``frames`` of speech, the speaker ``who`` has each, and the ``likeness`` of their voices."""

    frames: np.ndarray
    who: np.ndarray
    likeness: float = 0.0

    def spans(self, participant: int) -> Spans:
        """Return when anyone but the ``participant`` has the floor, in seconds. A turn includes its pauses."""
        others = runs(self.who != participant)
        return tuple((int(self.frames[start]) / RATE, int(self.frames[end - 1] + 1) / RATE) for start, end in others)


def by_voice(samples: np.ndarray, most: int) -> Speech:
    """Divide the speech in ``samples`` among at ``most`` so many voices.

    Voices that the speaker encoder finds are accepted if they are clearly different, or else if they fit the segments
    better than does a main speaker whom another interrupts now and then.
    """
    frames = speech_frames(samples)
    if len(frames) < 2 * voices.WINDOW:
        return Speech(frames, np.zeros(len(frames), int))
    found = segments.segmented(samples, frames, SEGMENT_HOP)
    lasting = _lasting_voices(voices.mel_frames(samples)[frames], frames, found, most)
    if lasting and lasting.likeness <= DIFFERENT:
        return lasting
    scores = np.eye(2)[np.zeros(len(frames), int)]
    for _ in range(3):
        scores = segments.matched(found, scores)
    who = _path(INTERRUPTION_WEIGHT * scores, frames)
    if lasting and segments.agreement(found, lasting.who) > segments.agreement(found, who) + BETTER:
        return lasting
    brief = np.bincount(who, minlength=2).min() <= MOST_INTERRUPTIONS * len(who)
    return Speech(frames, who, lasting.likeness if lasting else 0.0 if brief else 1.0)  # A high one is doubted.


def _lasting_voices(mel: np.ndarray, frames: np.ndarray, found: list[segments.Segment], most: int) -> Speech | None:
    """Divide the ``frames`` among the voices that the speaker encoder finds in their ``mel`` spectra, if it finds two.

    It finds them only to within a second. Each voice's own spectra, and the segments, then place the changes.
    """
    starts = np.arange(0, len(frames) - voices.WINDOW + 1, HOP)
    vectors = voices.embedded(mel, starts)
    labels, likeness = voices.grouped(vectors, starts, most)
    if not labels.any():
        return None
    middles, places = starts + voices.WINDOW / 2, np.arange(len(frames))
    alike = np.stack([np.interp(places, middles, one) for one in voices.closeness(vectors, labels).T], 1)
    scores, cepstra = VOICE_WEIGHT * alike, dct(decibels(mel), norm="ortho")[:, :COEFFICIENTS]
    for _ in range(3):
        scores = VOICE_WEIGHT * alike + SPECTRUM_WEIGHT * _spectral(cepstra, _path(scores, frames), alike.shape[1])
    joint = scores
    for _ in range(2):
        joint = scores + SEGMENT_WEIGHT * segments.matched(found, joint)
    return Speech(frames, _path(joint, frames), likeness)


def by_channel(mix: np.ndarray, channel: np.ndarray) -> Speech | None:
    """Give speaker 0 the speech in ``mix`` that is loudest in ``channel``. Return None if the channels are alike."""
    frames = speech_frames(mix)
    if not len(frames):
        return Speech(frames, frames)
    lead = median_filter((levels(channel, 5) - levels(mix, 5))[frames], 31).clip(FAINTEST)
    low, high = np.percentile(lead, [2, 98])
    if max(abs(low), abs(high)) < 1:
        return None
    lead -= (low + high) / 2 if high - low > DISTINCT else 0  # The microphones' gains may differ.
    return Speech(frames, _path(np.stack([lead.clip(-1, 1), np.zeros(len(lead))], 1), frames))


def _spectral(cepstra: np.ndarray, who: np.ndarray, count: int) -> np.ndarray:
    """Return each frame's log-likelihood under each speaker's mixture, less the best, and no lower than a limit."""
    from sklearn.mixture import GaussianMixture

    scores = np.full((len(who), count), -np.inf)
    for speaker in range(count):
        if len(own := cepstra[who == speaker].astype(float)) > 5 * COMPONENTS:
            mixture = GaussianMixture(COMPONENTS, covariance_type="diag", reg_covar=0.1, tol=0.05, random_state=0)
            scores[:, speaker] = mixture.fit(own[:: 1 + len(own) // FITTED_FRAMES]).score_samples(cepstra)
    return (scores - scores.max(1, keepdims=True)).clip(-SPECTRUM_LIMIT)


def _path(scores: np.ndarray, frames: np.ndarray) -> np.ndarray:
    return _viterbi(scores.astype(float), np.where(np.diff(frames, prepend=-2) > 1, SWITCH_AT_PAUSE, SWITCH))


@njit(cache=True)
def _viterbi(scores: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Return the speakers with the highest sum of ``scores`` [frames, speakers], less the ``costs`` of each change."""
    origins, totals = np.zeros(scores.shape, np.int8), np.zeros(scores.shape[1])
    for frame in range(len(scores)):
        best = totals.argmax()
        changed = totals[best] - costs[frame]
        for one in range(len(totals)):
            origins[frame, one] = best if changed > totals[one] else one
            totals[one] = max(changed, totals[one]) + scores[frame, one]
    path, speaker = np.zeros(len(scores), np.int64), int(totals.argmax())
    for frame in range(len(scores) - 1, -1, -1):
        path[frame], speaker = speaker, int(origins[frame, speaker])
    return path
