"""``augment`` and ``features``: pictures of what a network learns from, and of what it sees."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from keelsight.cli.options import ClassOption, Data, parse_classes
from keelsight.cli.train import Net, RecipeFile, Seed, Size, Tiled
from keelsight.core.extras import import_part

if TYPE_CHECKING:
    import numpy as np


def augment(
    data: Data,
    out: Annotated[Path, Option(metavar="DIR", help="A folder for augmented.png.")],
    model: Net = None,
    recipe: RecipeFile = None,
    size: Size = None,
    tiled: Tiled = None,
    seed: Seed = None,
    classes: ClassOption = None,
    count: Annotated[int, Option(min=1, max=200, help="How many samples.")] = 16,
) -> None:
    """Draw the samples that `train` would begin with. A white box is ignored in training."""
    inspection = import_part("training.inspection")
    from keelsight.datasets.reading import open_dataset
    from keelsight.datasets.splitting import with_validation
    from keelsight.datasets.writing import check_outside
    from keelsight.training.plan import make_plan
    from keelsight.training.recipe import make_recipe

    renames = parse_classes(classes) or None
    asked = make_recipe(recipe, network=model, size=size, tiled=tiled, seed=seed, classes=renames)
    dataset = with_validation(open_dataset(data, classes=asked.classes))
    check_outside(dataset, out)
    sheet = inspection.augmented_sheet(make_plan(asked, dataset), dataset, count)
    _save(sheet, out / "augmented.png")


def features(
    run: Annotated[str, Argument(metavar="RUN", help="A run folder, its weights, or ships.")],
    picture: Annotated[Path, Argument(metavar="PICTURE", help="One picture file.")],
    out: Annotated[Path, Option(metavar="DIR", help="A folder for PICTURE-features.png.")],
) -> None:
    """Draw a network's feature maps for one picture, from its first layers to its heads."""
    inspection = import_part("training.inspection")
    from keelsight.media.images import as_frame
    from keelsight.training.weights import Trained, find_weights

    sheet = inspection.feature_sheet(Trained.load(find_weights(run)), as_frame(picture))
    _save(sheet, out / f"{picture.stem}-features.png")


def _save(sheet: "np.ndarray", path: Path) -> None:
    from keelsight.media.images import write_picture

    path.parent.mkdir(parents=True, exist_ok=True)
    write_picture(path, sheet, "Drawn by keelsight")
    print(path)
