"""`train`."""

from pathlib import Path
from typing import Annotated

import typer

from sellion.cli import options
from sellion.cli.compiling import watch_compiling
from sellion.cli.groups import Reading
from sellion.cli.output import Output, note, progress_bars


def train(
    dataset: options.Dataset,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The model file to write.")],
    from_scratch: Annotated[
        bool, typer.Option("--from-scratch", help="Keep only what finds and fits a face, and learn all else anew.")
    ] = False,
    refine: Annotated[
        bool, typer.Option("--refine", help="Go on by gradient descent. It needs the train extra.")
    ] = False,
    reference: Annotated[Path | None, typer.Option(metavar="MESH", help="Your own reference face.")] = None,
    published: Annotated[
        bool, typer.Option("--published", help="Learn the pca method with every choice that Russ et al. state.")
    ] = False,
    seed: options.Seed = 0,
    scheduler: options.Scheduler = None,
    *,
    reading: Reading,
    output: Output,
) -> None:
    """Learn a model for your own people and sensor. Use it with --model.

    Example: sellion train staff/ --out staff.npz
    """
    from sellion.training.train import train as learn

    watch_compiling()
    with progress_bars() as progress:
        model = learn(
            dataset,
            out,
            from_scratch=from_scratch,
            refine=refine,
            reference=reference,
            published=published,
            seed=seed,
            **vars(reading),
            scheduler=scheduler,
            progress=progress,
            note=note,
        )
    text = f"{out}: trained on {len(model.people)} people, fingerprint {model.fingerprint}"
    output.result(text, path=out, people=len(model.people), fingerprint=model.fingerprint)
