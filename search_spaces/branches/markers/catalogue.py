"""Every marker's name, unit and definition. Loads without torch.

A stored model reads its markers by position, so the order and the meaning of a family's markers must not change.
"""

from typing import Literal, NamedTuple

Family = Literal["timing", "voice", "spectrum", "language"]
SPEECH_FAMILIES: tuple[Family, ...] = ("timing", "voice", "spectrum")
COEFFICIENTS = 13  # The MFCCs from the first. The zeroth is left out, since it is the recording's gain.


class Marker(NamedTuple):
    """One measure of a recording.

    Attributes:
        name: The name of its column.
        title: What a table or a figure calls it.
        family: The group of markers that it belongs to. Only "language" is measured on the transcript.
        unit: Its unit.
        definition: What it measures, in whole sentences for a clinician.
        english_only: Whether it is undefined for a transcript in another language.
        needs_model: Whether it is computed by the language model.
    """

    name: str
    title: str
    family: Family
    unit: str
    definition: str
    english_only: bool = False
    needs_model: bool = False


def _family(family: Family, *rows: tuple[str, str, str, str], **flags: bool) -> list[Marker]:
    return [Marker(name, title, family, unit, definition, **flags) for name, title, unit, definition in rows]


# fmt: off
_TIMING = _family(
    "timing",
    ("phonation_share", "Phonation time", "%",
     "The share of the time from the first word to the last that is spent speaking and not pausing."),
    ("pause_rate", "Pause rate", "per minute",
     "How often the speaker is silent for 0.25 s or more, counted from the first word to the last."),
    ("long_pause_rate", "Long pause rate", "per minute", "How often the speaker is silent for 2 s or more."),
    ("pause_mean", "Mean pause", "s", "The mean length of a pause."),
    ("pause_median", "Median pause", "s", "The length that half of the pauses exceed."),
    ("pause_variation", "Pause variation", "%",
     "The standard deviation of the pauses' lengths, as a share of their mean."),
    ("run_mean", "Mean run", "s", "The mean length of a run, which is the speech between two pauses."),
    ("run_variation", "Run variation", "%", "The standard deviation of the runs' lengths, as a share of their mean."),
    ("run_syllables", "Syllables in a run", "syllables", "The mean number of syllables between two pauses."),
    ("speech_rate", "Speech rate", "syllables/s", "How fast syllables are spoken, with the pauses included."),
    ("articulation_rate", "Articulation rate", "syllables/s",
     "How fast syllables are spoken, with the pauses left out."),
    ("rhythm_variation", "Rhythm variation", "%",
     "How much the time from one syllable to the next differs from the time before it, within a run (the normalised "
     "pairwise variability index). Evenly spaced syllables give 0."),
    ("voiced_share", "Voiced time", "%", "The share of the speaking time in which the vocal folds vibrate."),
)
_VOICE = _family(
    "voice",
    ("pitch_median", "Pitch", "Hz", "The median fundamental frequency of the voice."),
    ("pitch_sd", "Pitch variation", "semitones", "The standard deviation of the pitch. It is low in monotone speech."),
    ("pitch_range", "Pitch range", "semitones", "The distance from the 10th to the 90th percentile of the pitch."),
    ("pitch_speed", "Pitch movement", "semitones/s", "The median speed at which the pitch rises or falls."),
    ("jitter", "Jitter", "%",
     "The mean difference in length between one cycle of the vocal folds and the next, as a share of the mean length "
     "(local jitter)."),
    ("jitter_ppq5", "Jitter over five cycles", "%",
     "How far a cycle's length lies from the mean of the five around it (PPQ5). Intonation affects it less."),
    ("shimmer", "Shimmer", "%",
     "The mean difference in amplitude between one cycle and the next, as a share of the mean amplitude (local "
     "shimmer)."),
    ("shimmer_apq5", "Shimmer over five cycles", "%",
     "How far a cycle's amplitude lies from the mean of the five around it (APQ5)."),
    ("hnr", "Harmonics-to-noise ratio", "dB",
     "How far the regular part of the voice exceeds its noise. It is low in a hoarse or breathy voice."),
    ("cpp", "Cepstral peak prominence", "dB",
     "How clearly the harmonics stand out in the spectrum of voiced sounds. It is low in a breathy voice."),
    ("loudness_sd", "Loudness variation", "dB", "The standard deviation of the level of voiced sounds."),
)
_SPECTRUM = _family("spectrum", *(
    (f"mfcc{n}_{name}", f"MFCC {n} {title}", unit, definition.format(f"Mel-frequency cepstral coefficient {n}"))
    for name, title, unit, definition in (
        ("mean", "mean", "dB", "The mean of {}, which describes the usual shape of the spectrum."),
        ("sd", "variation", "dB", "The standard deviation of {}, which grows with the range of articulation."),
        ("speed", "movement", "dB/s", "How fast {} changes on average, which grows with the speed of articulation."),
    )
    for n in range(1, COEFFICIENTS + 1)
))
_ANY_LANGUAGE = _family(
    "language",
    ("repetition_rate", "Repetitions", "per 100 words",
     'How often a word, or a phrase of up to four words, is said again at once, as in "the boy the boy".'),
    ("lexical_diversity", "Lexical diversity", "%",
     "The share of different words among any 25 in a row (the moving-average type-token ratio). It does not depend "
     "on the transcript's length."),
    ("word_length", "Word length", "letters", "The mean length of a word."),
    ("sentence_length", "Sentence length", "words", "The mean length of a sentence."),
    ("short_pause_marks", "Short pause marks", "per 100 words",
     "How often the transcript marks a pause of under 0.5 s."),
    ("medium_pause_marks", "Medium pause marks", "per 100 words",
     "How often the transcript marks a pause of 0.5 to 2 s."),
    ("long_pause_marks", "Long pause marks", "per 100 words", "How often the transcript marks a pause of 2 s or more."),
)
_ENGLISH = _family(
    "language",
    ("filler_rate", "Fillers", "per 100 words", 'How often the speaker says "uh", "um", "er" or the like.'),
    ("pronoun_share", "Pronouns", "%", 'The share of words that are pronouns, such as "she", "it" and "them".'),
    ("vague_share", "Vague words", "%",
     'The share of words that stand in for a name, such as "thing", "stuff" and "something".'),
    ("content_share", "Content words", "%",
     "The share of content words, which are the known words other than pronouns and the 100 commonest in English."),
    ("word_frequency", "Word frequency", "Zipf",
     "How common the content words are in English, on average. A word at 3 occurs once in a million words, and one "
     "at 6 once in a thousand."),
    english_only=True,
)
_MODELLED = _family(
    "language",
    ("coherence", "Coherence", "cosine",
     "How close in meaning the content words of each sentence are to those of the next. It falls when the topic "
     "jumps, and is 1 for a repeated sentence."),
    ("surprisal", "Surprisal", "bits per word",
     "How hard a language model finds it to predict each word from the earlier words of its sentence."),
    english_only=True, needs_model=True,
)
# fmt: on

MARKERS: tuple[Marker, ...] = (*_TIMING, *_VOICE, *_SPECTRUM, *_ANY_LANGUAGE, *_ENGLISH, *_MODELLED)


def names(*families: str, with_model: bool = True) -> tuple[str, ...]:
    """Return the columns of ``families`` in order. Without ``with_model``, those of the language model are left out."""
    return tuple(one.name for one in MARKERS if one.family in families and (with_model or not one.needs_model))
