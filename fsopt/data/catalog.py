"""The data sets that ship with fsopt. datasets/README.md has their credits."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BundledDataset:
    title: str
    rows: int
    features: int
    classes: int
    positive: str | None = None
    nominal: bool = False


BUNDLED = {
    "pima": BundledDataset("Pima", 768, 8, 2, positive="1"),
    "heart": BundledDataset("Heart", 270, 13, 2, positive="2"),
    "ionosphere": BundledDataset("Ionosphere", 351, 34, 2, positive="b"),
    "sonar": BundledDataset("Sonar", 208, 60, 2, positive="M"),
    "iris": BundledDataset("Iris", 150, 4, 3),
    "vehicle": BundledDataset("Vehicle", 846, 18, 4),
    "wine": BundledDataset("Wine", 178, 13, 3),
    "soybean": BundledDataset("Soybean", 80, 35, 4, nominal=True),
}
