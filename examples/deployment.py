"""Export the bundled weights to ONNX, and predict with the export. It needs pip install "yolo_uav[export]"."""

from pathlib import Path

from yolo_uav import SAMPLE, YOLOUAV


def main() -> tuple[int, int]:
    checkpoint = Path("runs/deployment/model.pt")  # An export is written beside its checkpoint.
    checkpoint.parent.mkdir(parents=True, exist_ok=True)
    YOLOUAV().save(checkpoint)

    model = YOLOUAV(checkpoint)
    model.set_classes(["car", "person"])
    export = model.export(format="onnx")  # It opens with those prompts.
    print(f"With ONNX Runtime alone: python examples/onnx_only.py {export} {SAMPLE}")

    return len(model.predict(SAMPLE, half=False)[0]), len(YOLOUAV(export).predict(SAMPLE)[0])


if __name__ == "__main__":
    print("PyTorch finds {} objects, and the export {}".format(*main()))
