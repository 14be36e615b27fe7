"""Sounds that are no speech, and a held vowel, each of 5 s at 16 kHz."""

import numpy as np
from scipy.signal import chirp, lfilter, sawtooth, square

TIME = np.arange(80_000) / 16_000


def noise(level=0.1):
    return level * np.random.default_rng(0).standard_normal(len(TIME))


def vowel():
    pitch = 120 * (1 + 0.01 * np.sin(2 * np.pi * 4.3 * TIME) + 0.02 * np.sin(2 * np.pi * 0.4 * TIME))
    sound = sawtooth(2 * np.pi * pitch.cumsum() / 16_000)
    for formant in (700, 1200, 2600):
        sound = lfilter([1], [1, -2 * 0.97 * np.cos(2 * np.pi * formant / 16_000), 0.97**2], sound)
    return (0.1 * sound / sound.std() + noise(1e-3)).astype(np.float32)


def _tone(hertz, shape=np.sin):
    return 0.3 * shape(2 * np.pi * np.cumsum(hertz + 0 * TIME) / 16_000)


_SOUNDS = {
    "silence": lambda: 0 * TIME,
    "a quiet room": lambda: noise(1e-3),
    "white noise": noise,
    "rumble": lambda: lfilter([0.1], [1, -0.99], noise()),
    "bursts of noise": lambda: noise() * (np.sin(2 * np.pi * 3 * TIME) > 0),
    "a tone": lambda: _tone(440),
    "a low tone in noise": lambda: _tone(150) + noise(0.05),
    "beeps": lambda: _tone(1000) * (TIME % 1 < 0.5),
    "a dial tone": lambda: _tone(350) + _tone(440),
    "a sweep": lambda: 0.3 * chirp(TIME, 100, 5, 600),
    "a siren": lambda: _tone(300 + 100 * np.sin(2 * np.pi * TIME)) + noise(0.01),
    "a buzz": lambda: _tone(120, sawtooth),
    "a buzz in noise": lambda: _tone(100, square) + noise(0.05),
    "a tune": lambda: _tone(np.array([196, 220, 247, 262, 294])[TIME.astype(int)], sawtooth),
    "clicks": lambda: 0.5 * (np.arange(len(TIME)) % 4000 == 0) + noise(1e-3),
}
NOT_SPEECH = {name: lambda make=make: make().astype(np.float32) for name, make in _SOUNDS.items()}
