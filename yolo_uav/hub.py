"""Public weights, from the Hugging Face hub and from Ultralytics' releases."""

from contextlib import suppress
from pathlib import Path

from ultralytics.utils import LOGGER, downloads

from yolo_uav import clock
from yolo_uav.errors import MissingFileError, one_line


def fetch(repository: str, filename: str) -> str:
    """Return the copy on disk without asking the network; download it once if there is none."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        if isinstance(cached := try_to_load_from_cache(repository, filename), str):
            return cached
        LOGGER.info(f"Downloading weights from huggingface.co/{repository}. This happens once.")
        with clock.stopped():
            return hf_hub_download(repository, filename)
    except Exception as error:  # The hub client raises its HTTP library's errors as well as its own.
        raise MissingFileError(
            f"The weights {repository} are not on disk and could not be downloaded ({one_line(error)[:200]}). Go "
            f"online once, or run `hf download {repository} {filename}` elsewhere and copy the Hugging Face cache here."
        ) from error


def fetch_stock(name: str) -> Path | None:
    """One of Ultralytics' published weights, kept where `yolo` keeps them. None if `name` is no such file."""
    if name not in downloads.GITHUB_ASSETS_NAMES:
        return None
    with clock.stopped(), suppress(OSError):
        if (path := Path(downloads.attempt_download_asset(name))).is_file():
            return path.absolute()
    raise MissingFileError(
        f"{name} is not on disk and could not be downloaded. Go online once, or fetch it from "
        f"github.com/{downloads.GITHUB_ASSETS_REPO}/releases and give its path."
    )
