"""The branch of cells that learn from a speech encoder, and not from the labels. Loads without torch.

The encoder is called the teacher, and the network of cells its student. Once taught, the student is frozen and gives
each recording one vector, so that any learner can read it.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator

from search_spaces.branches.base import Branch, Modality, without_folders
from search_spaces.branches.ssl import SslBranch
from search_spaces.darts.topology import NODES, Cells, reductions
from search_spaces.encoders.families import family_of
from search_spaces.encoders.pretrained import NO_MODEL, option_of
from search_spaces.rules import setting

if TYPE_CHECKING:
    from search_spaces.branches.findings import Findings, Probe
    from search_spaces.branches.modules import BranchModule
    from search_spaces.branches.sources import FeatureStore, Source

BANDS, HOP, N_FFT = 64, 160, 512  # of the log-Mel spectrogram, which has a frame every 10 ms
BAND_STRIDE = 4  # of the stem
LONGEST_WINDOW = 256


def _window(frames: int) -> int:
    if frames not in (32, 64, 128, LONGEST_WINDOW):
        raise ValueError(f"must be 32, 64, 128 or {LONGEST_WINDOW}")
    return frames


def _whole(path: Any) -> Any:
    """Make a path absolute, because a genotype records it and may be retrained from another folder."""
    return None if path in (None, "none") else str(Path(str(path)).expanduser().absolute())


class TaughtBranch(Branch):
    """A stack of DARTS cells over windows of the log-Mel spectrogram, taught to give a speech encoder's frames."""

    name: ClassVar[str] = "taught"
    modality: ClassVar[Modality] = "speech"
    optional: ClassVar[bool] = False

    teacher: str = setting(
        "openai/whisper-base",
        "The speech encoder that teaches the cells: a Hugging Face name or a folder. `--teacher` sets it.",
        search="never", names_model=True,
    )  # fmt: skip
    unlabelled: Annotated[str | None, BeforeValidator(_whole)] = setting(
        None,
        "A manifest or a folder of unlabelled recordings to teach on too, or `none`. `--unlabelled` sets it.",
        search="never",
    )
    cells: Cells | None = setting(None, "The normal and the reduction cell. A search chooses them.", search="never")
    depth: int = setting(3, "The number of cells in the stack.", ge=1, le=64)
    channels: int = setting(16, "The channels of the first cell.", ge=2, le=256, multiple_of=2)
    stride: int = setting(2, "The factor by which the stem shortens time.", ge=2, le=4, multiple_of=2)
    window: Annotated[int, AfterValidator(_window)] = setting(
        128, "The frames, of 10 ms each, that the cells hear at a time.", search="choices"
    )
    teaching_epochs: int = setting(
        24,
        "The epochs of teaching. One is 50 steps, or one pass over the speech if that is shorter.",
        search="never", ge=1, le=10_000,
    )  # fmt: skip
    teaching_rate: float = setting(2.4e-2, "The highest learning rate in teaching.", gt=0, le=10)

    @classmethod
    def role(cls) -> str:
        """Return what the branch's pretrained model serves as."""
        return "teacher"

    @property
    def downloads(self) -> list[str]:
        """The teacher, unless the cells have been taught."""
        return [self.teacher] * (self.teacher != NO_MODEL)

    @property
    def fixed(self) -> Literal["numbers"]:
        """Numbers, since the labels change nothing in the cells."""
        return "numbers"

    @property
    def frame_width(self) -> int:
        """The width of one of the student's frames, which holds the last cell's channels at each band that is left."""
        return NODES * self.channels * BANDS // BAND_STRIDE

    @property
    def period(self) -> int:
        """The frames of the spectrogram to each of the student's."""
        return int(self.stride * 2 ** len(reductions(self.depth)))

    @property
    def only_reduces(self) -> bool:
        """Whether the stack is too short to have a normal cell."""
        return self.depth == len(reductions(self.depth))

    def lesson(self) -> tuple[SslBranch, list[tuple[int, ...]]]:
        """Return the teacher as an encoder, and its states that are taught: one at mid-height, and one near the top."""
        depth = family_of(self.teacher, option_of(self.role())).depth
        return SslBranch(model=self.teacher), [(n,) for n in sorted({(depth + 1) // 2, round(depth * 5 / 6)})]

    def featurise(self, store: FeatureStore, sequences: bool) -> Source[Any]:
        """Return the spectrograms of the recordings in ``store``, which are the same with and without ``sequences``."""
        from search_spaces.branches.sources import Listed

        return Listed(store.spectrograms().__getitem__, None)

    def announce(self, store: FeatureStore, sequences: bool) -> None:
        """Tell ``store`` which of the teacher's frames will be read, with or without ``sequences``."""
        if self.downloads:
            encoder, groups = self.lesson()
            store.expect_frames(encoder, {state for (state,) in groups})

    def build(self, sequences: bool) -> BranchModule[Any]:
        """Return the module that reads the student's vector. As ``sequences``, it passes on one item each."""
        from search_spaces.branches.modules import VectorModule

        return VectorModule(2 * self.frame_width, self.projection, sequences)

    def explain(self, probe: Probe) -> Findings:
        """Return the spectrogram, and the map that shows where the output of ``probe`` came from."""
        from search_spaces.branches.taught.explanation import explain_taught

        return explain_taught(probe)

    def as_trained(self) -> Self:
        """Return the branch without its teacher, which prediction does not need."""
        return self.model_copy(update={"teacher": NO_MODEL, "unlabelled": None})

    def as_exported(self) -> Self:
        """Return the branch without the paths of a local teacher and of the unlabelled recordings."""
        teacher = "a local encoder" if Path(self.teacher).is_absolute() else self.teacher
        return self.model_copy(update={"teacher": teacher, "unlabelled": None})

    def describe(self) -> list[str]:
        """Return the input, the size of the stack and the teacher."""
        shape = f"{self.depth} {'reduction ' * self.only_reduces}cells, {self.channels} channels"
        return [f"log-Mel windows of {self.window / 100:g} s", shape, f"taught by {without_folders(self.teacher)}"]
