"""`bench train`: from a recipe to a NetX file."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from bench import options
from bench.terminal import console, print_json, print_scores, users_code, watching
from toolchain.support.errors import require

if TYPE_CHECKING:
    from toolchain.training.loop import Watch
    from toolchain.training.recipe import Trained


def command(
    recipe: Annotated[str, Argument(help="A recipe's TOML file, its folder, or a built-in model's name.")],
    data: Annotated[Path | None, Option(help="Data in place of the recipe's source.")] = None,
    out: Annotated[
        Path | None, Option(help="The folder for checkpoints and network.net. [default: trained/NAME]")
    ] = None,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Train in SLAYER, or train a CNN and convert it. Run it again to resume."""
    require("torch", extra="torch")
    from toolchain.support.outputs import working_in
    from toolchain.training.folder import guard_folder
    from toolchain.training.recipe import find_recipe, load_recipe

    path = find_recipe(recipe)
    checked = load_recipe(path, data)
    folder = out or Path("trained", path.resolve().parent.name if path.stem == "recipe" else path.stem)
    with working_in(folder), guard_folder(checked, folder, force), users_code(), watching() as watch:
        trained = train(checked, folder, watch)
    if json:
        print_json(trained)
        return
    print_scores(trained.scores, f"{trained.test_samples:,} test samples")
    console.print(*trained.notes, f"Wrote {trained.path}", sep="\n")


def train(recipe: Any, folder: Path, watch: "Watch") -> "Trained":
    if recipe.route == "slayer":
        from toolchain.training import slayer  # only this route needs Lava

        return slayer.train(recipe, folder, watch)
    from toolchain.conversion import from_recipe

    return from_recipe.train(recipe, folder, watch)
