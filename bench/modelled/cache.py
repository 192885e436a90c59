"""Keeps code objects and modelled times between runs, each under a digest of what it depends on."""

import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any


def digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:24]


def write_whole(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{os.getpid()}")
    partial.write_bytes(data)
    partial.replace(path)


@dataclass(frozen=True)
class Cache:
    folder: Path

    def path(self, kind: str, key: object) -> Path:
        return self.folder / kind / f"{digest(json.dumps(key).encode())}.json"

    def get(self, kind: str, key: object) -> Any:
        path = self.path(kind, key)
        return json.loads(path.read_bytes()) if path.exists() else None

    def put(self, kind: str, key: object, value: object) -> None:
        write_whole(self.path(kind, key), json.dumps(value).encode())

    def remember(self, kind: str, key: object, compute: Callable[[], object]) -> Any:
        if self.get(kind, key) is None:
            self.put(kind, key, compute())
        return self.get(kind, key)

    def put_code(self, code: bytes) -> str:
        """Gives its path within the folder, so that the folder can move."""
        name = f"code/{digest(code)}.co"
        write_whole(self.folder / name, code)
        return name
