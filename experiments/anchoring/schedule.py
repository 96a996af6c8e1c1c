"""How the learning rate and the two terms' weights move over a run."""

import numpy as np

from .settings import Settings


def _ease(u: np.ndarray) -> np.ndarray:
    u = u.clip(0, 1)
    return 10 * u**3 - 15 * u**4 + 6 * u**5


def schedule(settings: Settings, step: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The learning rate, the anchor's weight and the anti term's, at steps counted from 0."""
    s, t = settings, step / settings.steps
    decay = (1 + np.cos(np.pi * (t - s.warmup) / (1 - s.warmup))) / 2
    lr = s.peak_lr * (s.lr_floor + (1 - s.lr_floor) * np.where(t < s.warmup, t / s.warmup, decay))
    fade = 1 - (1 - s.fade_floor) * _ease((t - s.fade_start) / (1 - s.fade_start))
    early, late = s.anti_weights
    anti = early + (late - early) * _ease(t / s.fade_start)
    return lr, s.anchor_weight * _ease(t / s.anchor_ramp) * fade, anti * fade
