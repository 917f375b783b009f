"""Fine-tune the bundled weights on a small drawn dataset, and use the result. For your own, give its YAML as `data`."""

from pathlib import Path

from drawn_scenes import write_yolo_dataset

from yolo_uav import YOLOUAV


def main(images: int = 64, epochs: int = 5) -> Path:
    data = write_yolo_dataset(Path("runs/data/fine-tune"), train=images, val=images // 4)

    model = YOLOUAV()
    before = model.val(data=data, plots=False)
    after = model.train(data=data, epochs=epochs, plots=False)  # Or time=0.25, in hours.
    print(f"AP50 went from {before.box.map50:.2f} to {after.box.map50:.2f}")

    # The model now holds the run's best weights, and YOLOUAV(best) opens them another day.
    model.predict(data.parent / "images/val", save=True)
    return model.trainer.best


if __name__ == "__main__":
    print("The weights are", main())
