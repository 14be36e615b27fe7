"""Read the sound of an audio or video file, in any usual format, as 16 kHz mono."""

from pathlib import Path

import av
import numpy as np
from av.stream import Disposition

from experiments.corpus.formats.reading import opened
from experiments.corpus.formats.track import Decoded, Media
from experiments.corpus.recording import SAMPLE_RATE, Recording
from search_spaces.errors import InputError

# Where one recording lies in a folder in several formats, the earliest of these is read.
SUFFIXES = (
    *(".wav", ".flac", ".m4a", ".ogg", ".opus", ".mp3", ".aac", ".aiff", ".aif", ".wma", ".webm", ".mp4"),
    *(".wave", ".bwf", ".rf64", ".w64", ".aifc", ".caf", ".sph", ".nist", ".au", ".snd", ".wv", ".ape", ".tta", ".voc"),
    *(
        ".mka",
        ".m4b",
        ".oga",
        ".weba",
        ".ac3",
        ".eac3",
        ".mp2",
        ".mpga",
        ".spx",
        ".3ga",
        ".awb",
        ".amr",
        ".gsm",
        ".dss",
    ),
    *(".mov", ".qt", ".mkv", ".m4v", ".avi", ".mxf", ".dv", ".mts", ".m2ts", ".ts", ".mpg", ".mpeg", ".vob", ".wmv"),
    *(".asf", ".flv", ".f4v", ".ogv", ".3gp", ".3gpp", ".3g2", ".rm", ".ra"),
)
MOST_BYTES = 16 * 10**9
LEAST_SECONDS = 0.1
SILENCE = 2e-4  # from peak to peak: a few steps of 16-bit audio
LOUDEST = 1e6
FAINT = 1e-3  # a default track under this RMS (-60 dBFS) may be an unplugged input, so the others are heard too
EMPTY = 0.03  # a track under this share of the loudest one's RMS holds nothing
ALIKE = 0.95  # the correlation above which two tracks hold the same sound


def waveform(recording: Recording) -> np.ndarray:
    """Return the float32 samples of ``recording`` that a model hears, which are those within its ``keep``."""
    if recording.audio is None:
        raise InputError(f"{recording.id} has no audio")
    samples = decode(recording.audio)
    if recording.keep is None:
        return samples
    parts = [samples[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)] for start, end in recording.keep]
    return np.concatenate([samples[:0], *parts])


def decode(path: Path) -> np.ndarray:
    """Return the float32 samples of the whole file at ``path``, as ``read_audio`` reads them."""
    return read_audio(path).samples


def read_audio(path: Path, channel: int | None = None) -> Decoded:
    """Decode and repair the file at ``path``, or one ``channel`` of it. Audio that cannot be trusted is refused."""
    with opened(path, MOST_BYTES) as file:
        try:
            decoded = _chosen_track(Media(path, file, channel))
        except av.FFmpegError:
            file.seek(0)
            web_page = file.read(200).lstrip().startswith(b"<")
            cause = "it is a web page, as a failed download leaves" if web_page else "it is damaged or is not audio"
            raise InputError(f"{path}: cannot decode the file: {cause}") from None
    samples = decoded.samples
    if not len(samples):
        raise InputError(f"{path}: the audio is empty: it holds no samples")
    if len(samples) < LEAST_SECONDS * SAMPLE_RATE:
        raise InputError(f"{path}: the audio is shorter than {LEAST_SECONDS} s")
    low, high = float(samples.min()), float(samples.max())
    if not -LOUDEST < low <= high < LOUDEST:
        raise InputError(f"{path}: the audio has samples that are not finite, or are far out of range")
    if high - low < SILENCE:
        raise InputError(f"{path}: {'the audio' if channel is None else f'channel {channel + 1}'} is silent")
    return decoded


def _chosen_track(media: Media) -> Decoded:
    """Decode the default track or, if there is none with sound, the only sound that the tracks hold."""
    with media.open() as container:
        streams = container.streams.audio
        usable = [track for track, stream in enumerate(streams) if stream.codec_context is not None]
        if not usable:
            raise InputError(f"{media.path}: the file has no audio track that can be decoded")
        count, defaults = len(streams), [track for track in usable if streams[track].disposition & Disposition.default]
        chosen = (defaults or usable)[0]
        heard = {chosen: media.decode(container, chosen)}
    if count == 1:
        return heard[chosen]
    how = "the default one"
    if len(defaults) != 1 or _level(heard[chosen]) < FAINT:
        for track in set(usable) - {chosen}:
            with media.open() as container:
                heard[track] = media.decode(container, track)
        least = EMPTY * max(map(_level, heard.values()))
        sounding = [track for track in usable if not _level(heard[track]) < least]
        chosen, *rivals = [track for track in sounding if track in defaults] or sounding
        if least and not all(_alike(heard[chosen].samples, heard[track].samples) for track in rivals):
            raise InputError(
                f"{media.path}: the file has {count} audio tracks with different sound, and no single one of those is "
                "marked as the default. Save the participant's as a file of its own: for the first track, "
                "`ffmpeg -i FILE -map 0:a:0 NEW.wav`."
            )
        how = "the only sound in them" if len(rivals) + 1 == len(sounding) else "the default one"
    heard[chosen].repairs[f"There are several audio tracks, and {how} was read"] = f"track {chosen + 1} of {count}"
    return heard[chosen]


def _level(decoded: Decoded) -> float:
    return float(decoded.samples.std()) if len(decoded.samples) else 0.0


def _alike(first: np.ndarray, second: np.ndarray) -> bool:
    """Tell whether two tracks hold the same sound, at any level and allowing for the delay of a codec."""
    from scipy.signal import correlate

    if not len(first) or not len(second):
        return False
    return bool(abs(correlate(first, second)).max() > ALIKE * np.linalg.norm(first) * np.linalg.norm(second))
