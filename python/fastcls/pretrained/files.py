"""The files of a model, in a folder or on the Hugging Face Hub. Each is fetched when it is read."""

import errno
import json
import os
from collections.abc import Callable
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
        """Return a JSON file's dict. With a `default`, it has that type and may be absent."""
        if (path := self.path(name) if default is None else self.find(name)) is None:
            return default
        try:
            value = json.loads(path.read_bytes())
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{quoted(name)} is not valid JSON: {error}") from None
        if not isinstance(value, kind := dict if default is None else type(default)):
            raise ValueError(f"{quoted(name)} is JSON, but holds no {kind.__name__}")
        return value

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
        url = self._hub.hf_hub_url(self._name, name, revision=self._commit)
        return self._ask(name, lambda: self._hub.get_hf_file_metadata(url)) is not None

    def _locate(self, name: str) -> Path | None:
        hub, model, commit = self._hub, self._name, self._commit
        # The cache also remembers which files a commit does not have.
        found = commit and hub.try_to_load_from_cache(model, name, revision=commit)
        found = found or self._ask(name, lambda: hub.hf_hub_download(model, name, revision=commit))
        return Path(found) if isinstance(found, str) else None

    def _ask(self, name: str, request: Callable[[], Any]) -> Any:
        """Return the answer to a request for a file, or None if the model has no such file."""
        errors = self._hub.errors
        try:
            return request()
        except errors.GatedRepoError:
            raise PermissionError(
                "it is gated: accept its terms on the Hugging Face Hub, and set HF_TOKEN"
            ) from None
        except (errors.RepositoryNotFoundError, errors.HFValidationError):
            raise FileNotFoundError(
                "there is no such folder, and no such model on the Hugging Face Hub. Check the "
                "spelling; a private model needs HF_TOKEN"
            ) from None
        except Exception as error:  # The hub's versions let different libraries' errors through.
            cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else error
            status = getattr(getattr(cause, "response", None), "status_code", None)
            # A mirror's 404 may not say whether it is the file or the model that is missing.
            if isinstance(cause, errors.EntryNotFoundError) or (status == 404 and self._commit):
                return None
            raise self._failure(name, cause, status) from error

    def _failure(self, name: str, cause: BaseException | None, status: int | None) -> OSError:
        start = f"{quoted(name)} is not in the cache, and the Hugging Face Hub"
        if not self._commit:
            start = f"there is no such folder, its {start}"
        if status:
            return OSError(f"{start} answered with status {status}")
        if isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EACCES, errno.EROFS):
            return OSError(f"{quoted(name)} cannot be written to the cache ({cause}); set HF_HOME")
        return ConnectionError(
            f"{start} cannot be reached ({cause}). Load it once with a network, or give a folder "
            "that holds it"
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
