"""The simplest branch for a plug-in to add: a fixed vector of measures for each recording."""

from typing import TYPE_CHECKING, Any, Literal

from search_spaces.branches.base import Branch
from search_spaces.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

    from search_spaces.branches.findings import Findings, Probe
    from search_spaces.branches.modules import BranchModule
    from search_spaces.branches.sources import FeatureStore, Source


class VectorBranch(Branch):
    """A branch whose subclass gives a ``name``, a ``modality``, a ``width`` and a ``measure``.

    The measures are standardised by the training rows. Both learners can read them.
    """

    @property
    def width(self) -> int:
        """How many measures a recording has."""
        raise NotImplementedError

    def measure(self, recording: Any) -> Any:
        """Return the measures of one ``recording``: its 16 kHz samples for speech, or its transcript for text."""
        raise NotImplementedError

    @property
    def fixed(self) -> Literal["numbers"]:
        """Numbers, since nothing in the measures is trained."""
        return "numbers"

    def featurise(self, store: FeatureStore, sequences: bool) -> Source[Any]:
        """Measure each recording in ``store`` once. The vector is the same with and without ``sequences``."""
        import numpy as np
        import torch

        from search_spaces.branches.sources import Stacked

        def measured() -> Tensor:
            rows = []
            for row, text in enumerate(store.texts):
                found = np.asarray(self.measure(store.waveform(row) if self.modality == "speech" else text), np.float32)
                if found.shape != (self.width,) or not np.isfinite(found).all():
                    raise InputError(
                        f"the {self.name} branch did not give {self.width} finite numbers for {store.name(row)}"
                    )
                rows.append(found)
            return torch.from_numpy(np.stack(rows)).to(store.device)

        values = store.keep((self.name, self.model_dump_json(exclude={"projection"})), measured)
        return Stacked(values, values)

    def build(self, sequences: bool) -> BranchModule[Any]:
        """Return the module that standardises and projects the vector. As ``sequences``, it passes on one item each."""
        from search_spaces.branches.modules import VectorModule

        return VectorModule(self.width, self.projection, sequences)

    def explain(self, probe: Probe) -> Findings:
        """Return how far each measure moves the output of ``probe``, against the training rows' mean in its place."""
        import torch

        from search_spaces.branches.findings import Findings

        with torch.no_grad():
            known = probe.inputs.where(~probe.inputs.isnan(), probe.typical)  # An unknown measure has no effect.
            replaced = torch.where(torch.eye(self.width, device=known.device).bool(), probe.typical, known)
            effects = probe.output(known) - torch.stack([probe.output(row[None]) for row in replaced])
        return Findings({self.name: effects}, {self.name: f"The effect of each {self.name} measure on the output"})
