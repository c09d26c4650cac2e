"""Progress on standard error, for the commands that train."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer

from hwqnn.errors import RunStopped


@contextmanager
def training_progress(folder: str | Path) -> Iterator[Callable[[int, int, dict[str, Any]], None]]:
    """Yields the callback for each step. A run that stops early says how to go on."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    columns = (TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task("Preparing", total=None)

    def on_step(done: int, planned: int, figures: dict[str, Any]) -> None:
        loss = f", batch loss {figures['batch_loss']:.3f}" if "batch_loss" in figures else ""
        bar.update(task, completed=done, total=planned, description=f"Training{loss}")
        if not console.is_terminal and "train_loss" in figures:
            console.print(f"Step {done} of {planned}: train loss {figures['train_loss']:.4f}")

    handler, log = logging.Handler(), logging.getLogger("hwqnn")
    handler.emit = lambda record: console.print(record.getMessage())  # type: ignore[method-assign]
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        with bar:
            yield on_step
    except KeyboardInterrupt:
        console.print(
            f"Interrupted. Every finished step is kept; the same command goes on in {folder}. "
            "Jobs in a cloud queue still run, unless you stop them with `hwqnn cancel`."
        )
        raise typer.Exit(130) from None
    except RunStopped as stop:
        raise RunStopped(stop.state, f"{stop} The run is kept in {folder}.") from None
    finally:
        log.removeHandler(handler)
