"""Many models from one configuration, trained through joblib on local cores or a Dask cluster."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal

from joblib import Parallel, delayed, parallel_config
from pydantic import Field

from covary.bundle import storage
from covary.bundle.manifest import FrozenModel, Verdict
from covary_training.config import Config, read_toml, validated
from covary_training.findings import SENTENCES, verdict
from covary_training.pipeline import train

RECEIPT = "trained-from.txt"  # written last: the checksum of the inputs, and the model's version
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")


class Job(Config):
    files: Annotated[tuple[str, ...], Field(min_length=1)]


class Plan(FrozenModel):
    defaults: dict[str, Any] = {}
    models: Annotated[dict[str, dict[str, Any]], Field(min_length=1)]


@dataclass(frozen=True)
class Outcome:
    name: str
    state: Literal["trained", "skipped", "failed"]
    text: str  # the verdict, or the cause of the failure


def train_many(
    path: Path, output: Path, *, jobs: int = -1, dask: str | None = None, force: bool = False
) -> Iterator[Outcome]:
    """Outcomes as they come. Dask workers must see the files and `output` under the same paths."""
    plan, work = validated(Plan, read_toml(path), path), []
    for name, table in plan.models.items():
        if not NAME.fullmatch(name):
            raise ValueError(f"model name {name!r} must be letters, digits, '.', '_' and '-', as it names a folder")
        job = validated(Job, _merged(plan.defaults, table), f"[models.{name}] in {path}")
        files = [(path.parent / file).resolve() for file in job.files]
        config = Config(**{field: getattr(job, field) for field in Config.model_fields})
        work.append(delayed(_train_one)(files, config, (output / name).resolve(), force))
    with ExitStack() as stack:
        if dask:
            from distributed import Client

            stack.enter_context(Client(dask))
            stack.enter_context(parallel_config(backend="dask"))
        yield from Parallel(n_jobs=jobs, batch_size=1, return_as="generator_unordered")(work)


def _merged(defaults: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    nested = {
        k: _merged(defaults[k], v) for k, v in own.items() if isinstance(v, dict) and isinstance(defaults.get(k), dict)
    }
    return defaults | own | nested


def _train_one(files: list[Path], config: Config, folder: Path, force: bool) -> Outcome:
    try:
        inputs = _checksum(files, config)
        if (earlier := _finished(folder, inputs)) and (force or earlier != "fail"):
            return Outcome(folder.name, "skipped", SENTENCES[earlier])
        trained = train(files, config=config, output=folder, force=force)
        storage.replace_file(folder / RECEIPT, f"{inputs} {trained.model.version}\n".encode())
    except Exception as error:  # whatever stops one model must not stop the others
        return Outcome(folder.name, "failed", str(error) if isinstance(error, ValueError | OSError) else repr(error))
    return Outcome(folder.name, "trained", verdict(trained.findings))


def _checksum(files: list[Path], config: Config) -> str:
    parts = [version("covary"), config.model_dump_json()]
    for path in files:
        with path.open("rb") as file:
            parts.append(hashlib.file_digest(file, "sha256").hexdigest())
    return storage.checksum("\n".join(parts).encode())


def _finished(folder: Path, inputs: str) -> Verdict | None:
    """The earlier verdict, if the folder holds a whole bundle from these very inputs."""
    try:
        stored, text = storage.read(folder), (folder / RECEIPT).read_text()
    except (storage.BundleError, FileNotFoundError):
        return None
    return stored.manifest.verdict if text.split() == [inputs, stored.version] else None
