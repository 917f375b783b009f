"""What an unfinished run keeps under `training` in its `last.pt`, and how it goes on from that."""

from __future__ import annotations

import math
import os
from typing import TYPE_CHECKING, Any

import torch
from ultralytics.utils import LOGGER

from yolo_uav.errors import ArgumentError

if TYPE_CHECKING:
    from yolo_uav.engine.loop import LoopTrainer


def state_of(run: LoopTrainer) -> dict[str, Any]:
    return {
        **run.stepper.state_dict(),
        "validation_images": run.plan.planned_images,
        "step": run.schedule.step,
        "steps_per_epoch": run.schedule.steps_per_epoch,
        "elapsed_s": run.schedule.elapsed_s,
        "validation_s": run.schedule.validation_s,
        "best_fitness": run.best_fitness,
        "best_epoch": run.stopper.best_epoch,
        "results_bytes": run.csv.stat().st_size if run.csv.exists() else 0,
        "random_state": torch.get_rng_state(),
    }


def restore(run: LoopTrainer, state: dict[str, Any]) -> None:
    schedule = run.schedule
    run.stepper.load_state_dict(state)
    # Another batch size changes the length of an epoch.
    schedule.step = state["step"] * schedule.steps_per_epoch // state["steps_per_epoch"]
    schedule.started_at -= state["elapsed_s"]
    schedule.validation_s, run.metrics = state["validation_s"], run.saved["train_metrics"]
    run.best_fitness = state["best_fitness"] if run.best.exists() else None
    run.stopper.best_fitness, run.stopper.best_epoch = state["best_fitness"] or 0.0, state["best_epoch"]
    changed = any(getattr(run.args, key) != run.saved["train_args"][key] for key in ("time", "epochs"))
    if changed and run.leads and schedule.progress >= 1:
        spent = f"{state['step'] // state['steps_per_epoch']} epochs and {state['elapsed_s'] / 3600:.3g} hours"
        raise ArgumentError(f"time= and epochs= count the whole run, which has had {spent} already. Give more.")
    torch.set_rng_state(state["random_state"])
    if run.leads and run.csv.exists() and run.csv.stat().st_size > state.get("results_bytes", math.inf):
        os.truncate(run.csv, state["results_bytes"])  # The later epochs are about to be run again.
        if not state["results_bytes"]:
            run.csv.unlink()
    LOGGER.info(f"Resuming {run.args.model} after step {schedule.step}")
