"""Shows which bands and moments of the spectrogram raised or lowered the output of a model with taught cells."""

import torch
from torch.nn import functional as F

from search_spaces.branches.findings import Findings, Probe
from search_spaces.branches.taught import BANDS
from search_spaces.branches.taught.student import UNIT, pooled

MOST_COLUMNS = 2000  # of the picture


def explain_taught(probe: Probe) -> Findings:
    """Return the spectrogram with each place's effect on the output, averaged over the models of ``probe``.

    The student's vector is a mean over time, and a deviation. The distance of each from the training speakers' average
    is shared out among the frames, and multiplied by the output's gradient.
    """
    (spectrogram,), maps = probe.inputs, []
    size = BANDS, min(len(spectrogram), MOST_COLUMNS)
    for (student, typical), output in zip(probe.modules, probe.outputs, strict=True):
        vector = pooled(frames := student.frames(spectrogram)).requires_grad_()
        (gradient,), (mean, deviation) = torch.autograd.grad(output(vector), vector), vector[0].detach().chunk(2)
        effects = (torch.cat([frames, (frames - mean) ** 2 / deviation], 1) - typical) * gradient
        places = effects.view(len(frames), 2, -1, student.network.num_features).sum((1, 3)).T
        heard = len(frames) * len(spectrogram) / (len(student.windows(spectrogram)) * student.window)
        maps.append(F.interpolate(places[None, None, :, : max(round(heard), 1)], size, mode="bilinear")[0, 0])
    picture = F.adaptive_avg_pool1d(UNIT * spectrogram.float().T, size[1])
    return Findings({"grad_cam": torch.stack(maps).mean(0)}, spectrogram=picture.cpu().numpy())
