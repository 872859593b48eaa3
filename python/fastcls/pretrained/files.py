"""The files of a model, in a folder or on the Hugging Face Hub. Each is fetched when it is read."""

import json
import os
from pathlib import Path, PurePosixPath
from typing import Any

from fastcls.data.messages import quoted
from fastcls.extras import needs_extra


class Folder:
    """A model's files on this machine."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def find(self, name: str) -> Path | None:
        """Return the path of a file, or None if the model has no such file."""
        if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
            raise ValueError(f"it names the file {quoted(name)}, which lies outside it")
        return self._locate(name)

    def has(self, name: str) -> bool:
        """Return whether there is such a file, without fetching it."""
        return self.find(name) is not None

    def path(self, name: str) -> Path:
        if (path := self.find(name)) is None:
            raise FileNotFoundError(f"it has no file {quoted(name)}")
        return path

    def json(self, name: str, default: Any = None) -> Any:
        """Return what a JSON file holds. With a `default`, the file may be absent."""
        if (path := self.path(name) if default is None else self.find(name)) is None:
            return default
        try:
            return json.loads(path.read_bytes())
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{quoted(name)} is not valid JSON: {error}") from None

    def _locate(self, name: str) -> Path | None:
        return path if (path := self._path / name).is_file() else None


class Repository(Folder):
    """A model's files on the Hub, all from one commit. They stay in huggingface_hub's cache."""

    def __init__(self, name: str) -> None:
        with needs_extra("pretrained"):
            import huggingface_hub.errors
        self._hub, self._name = huggingface_hub, name
        self._commit: str | None = None
        self._commit = self.path("config.json").parent.name

    def has(self, name: str) -> bool:
        return self._hub.file_exists(self._name, name, revision=self._commit)

    def _locate(self, name: str) -> Path | None:
        hub, errors = self._hub, self._hub.errors
        # The cache also remembers which files a commit does not have.
        if self._commit and (
            known := hub.try_to_load_from_cache(self._name, name, revision=self._commit)
        ):
            return Path(known) if isinstance(known, str) else None
        try:
            return Path(hub.hf_hub_download(self._name, name, revision=self._commit))
        except errors.GatedRepoError:
            raise PermissionError(
                "it is gated: accept its terms on the Hugging Face Hub, and set HF_TOKEN"
            ) from None
        except (errors.RepositoryNotFoundError, errors.HFValidationError):
            raise FileNotFoundError(
                "there is no such folder, and no such model on the Hugging Face Hub. Check the "
                "spelling; a private model needs HF_TOKEN"
            ) from None
        except errors.LocalEntryNotFoundError as error:
            raise _download_error(name, error.__cause__) from error
        except errors.EntryNotFoundError:
            return None
        except Exception as error:  # Which library's errors these are depends on the hub's version.
            raise _download_error(name, error) from error


def _download_error(name: str, cause: BaseException | None) -> OSError:
    start = f"there is no such folder, {quoted(name)} is not in the cache, and the Hugging Face Hub"
    if (response := getattr(cause, "response", None)) is not None:
        return OSError(f"{start} answered with status {response.status_code}. Check the name")
    return ConnectionError(
        f"{start} cannot be reached ({cause}). Load it once with a network, or give a folder that "
        "holds it"
    )


def open_model(name: str | os.PathLike[str]) -> Folder:
    """Return the folder of that name if there is one, or else the Hub's repository."""
    path = Path(os.path.expanduser(name))
    if name and path.is_dir():
        return Folder(path)
    if path.is_file():
        raise NotADirectoryError("it is a file; give the folder that holds config.json")
    if not isinstance(name, str) or name.startswith((".", "/", "~")) or name.count("/") > 1:
        raise FileNotFoundError("there is no such folder")
    return Repository(name)
