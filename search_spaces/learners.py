"""The settings of each learner, which is what fits an architecture to training rows. Loads without torch."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from search_spaces.architecture import Architecture
from search_spaces.branches.choosing import IMAGES, searches_cells, tuned
from search_spaces.rules import GRADIENT, Condition, Values, none_of, one_of, setting
from search_spaces.spec import Spec

Rate = Annotated[float, Field(gt=0, le=10)]


class Gradient(Spec):
    """Training by Adam, with gradients clipped to norm 5."""

    applies: ClassVar[tuple[Condition, ...]] = (GRADIENT,)

    kind: Literal["gradient"] = "gradient"
    epochs: int = setting(30, "The most epochs that one model trains for.", ge=1, le=10_000)
    batch_size: int = setting(
        8, "The most recordings in a batch. An epoch's batches differ by one at most.", ge=1, le=4096
    )
    rate: Rate = setting(1e-3, "The learning rate of the weights that are not pretrained.")
    speech_rate: Rate = setting(2e-5, "The learning rate of pretrained speech weights.", tuned("speech"))
    text_rate: Rate = setting(2e-5, "The learning rate of pretrained text weights.", tuned("text"))
    weight_decay: float = setting(
        3e-4, "An L2 penalty on new weights, and a decoupled decay on pretrained ones.", ge=0, le=100
    )
    schedule: Literal["constant", "cosine", "step"] = setting(
        "cosine", "How the learning rates fall over the epochs.", decides=True
    )
    step_epochs: int = setting(4, "The epochs between two falls of the rates.", one_of(".schedule", "step"), ge=1)
    step_factor: float = setting(
        0.1, "What the rates are multiplied by at each fall.", one_of(".schedule", "step"), gt=0, le=1
    )
    patience: int = setting(0, "The epochs without a better validation loss that end training. At 0 none do.", ge=0)
    settle: float = setting(0, "The share of the epochs that are too early to be kept.", ge=0, lt=1)
    keep: Literal["best", "mean"] = setting(
        "best", "Whether the model keeps the weights of the best of the later epochs, or their mean."
    )
    augment: bool = setting(
        False,
        "Whether images are rotated in time, warped and coloured in frequency, and masked as in SpecAugment.",
        IMAGES,
        decides=True,
    )
    mask_share: float = setting(
        0.15, "The most of an axis that one mask covers.", IMAGES, one_of(".augment", True), ge=0, le=0.5
    )
    crops: int = setting(
        2, "The windows drawn from a recording at each step.", IMAGES, none_of("speech.image.window", 0), ge=1, le=64
    )

    def check(self, architecture: Architecture) -> None:
        """Fail validation if this learner cannot train ``architecture``."""
        if architecture.modalities == "both" and architecture.fusion is None:
            raise ValueError("a network that reads both speech and text needs a fusion")
        for name, branch in architecture.branches.items():
            if not branch.has_module:
                raise ValueError(f"only the linear and ridge learners can read this {name} branch")


class OnFixedVectors(Spec):
    """A learner that fits a linear model to the joined vectors of branches that train nothing themselves."""

    kind: str

    def check(self, architecture: Architecture) -> None:
        """Fail validation if this learner cannot fit ``architecture``."""
        if architecture.fusion:
            raise ValueError(f"the {self.kind} learner joins its branches, and takes no fusion")
        for name, branch in architecture.branches.items():
            if not branch.fixed:
                raise ValueError(
                    f"the {self.kind} learner reads fixed vectors, and this {name} branch has weights to train"
                )


class Linear(OnFixedVectors):
    """Logistic regression on the joined, standardised vectors of the branches, or ridge regression for a score."""

    applies: ClassVar[tuple[Condition, ...]] = (one_of("learner", "linear"),)

    kind: Literal["linear"] = "linear"
    inverse_penalty: float = setting(
        1,
        "The inverse strength of the L2 penalty, which scikit-learn calls C. Ridge regression chooses its own.",
        none_of("task", "mmse"),
        gt=0, le=1e6,
    )  # fmt: skip


class Ridge(OnFixedVectors):
    """Ridge regression, whose penalty and calibration are chosen by leaving each training speaker out in turn."""

    applies: ClassVar[tuple[Condition, ...]] = (one_of("learner", "ridge"),)

    kind: Literal["ridge"] = "ridge"
    sharpness: float = setting(
        1,
        "What the calibrated output's distance from the training speakers' average is multiplied by. The `auto` space "
        "sets it so that the mean of its members is calibrated.",
        search="never", ge=0, le=100,
    )  # fmt: skip


LearnerSettings = Annotated[Gradient | Linear | Ridge, Field(discriminator="kind")]


def _no_validation_split(values: Values, _: str) -> str | None:
    protocol = values["training.protocol"]
    return None if protocol == "holdout" or searches_cells(values) else f"training.protocol is {protocol}"


class Protocol(Spec):
    """Which rows each model of a retraining trains and validates on. All members of a genotype share it."""

    protocol: Literal["holdout", "average", "vote", "kfold"] = setting(
        "holdout",
        "Whether each seed trains one model (`holdout`), one for each fold whose outputs are averaged or vote, or one "
        "for each fold of a cross-validation over all speakers (`kfold`).",
        search="never",
    )
    valid_fraction: float = setting(
        0.2,
        "The share of the training speakers who validate.",
        Condition("`protocol` is `holdout`, or cells are searched", _no_validation_split),
        search="never", gt=0, lt=1,
    )  # fmt: skip
    folds: int = setting(5, "The folds of the protocol.", none_of(".protocol", "holdout"), search="never", ge=2, le=100)
    seeds: int = setting(5, "How many times a retraining starts from fresh weights.", search="never", ge=1, le=1000)
