"""Includes point one way, as docs/architecture.md says."""

import re

import pytest
from conftest import ROOT

CORE = {"base", "kmd-iface", "memory", "loader", "queues", "runtime"}
MAY_INCLUDE = {
    "base": set(),
    "kmd-iface": {"base"},
    "memory": {"base", "kmd-iface"},
    "loader": {"base"},
    "queues": {"base", "kmd-iface", "memory"},
    "runtime": CORE,
    "kernels": {"base"},
    "compiler": {"base"},
    "trace": {"base"},
    "vgpu": {"base"},
    "bindings": {"base", "kernels"},
    "include": set(),
    "examples": set(),
}


@pytest.mark.parametrize("folder", MAY_INCLUDE)
def test_includes_point_one_way(folder):
    sources = [path for end in ("[ch]", "[ch]pp") for path in (ROOT / folder).rglob(f"*.{end}")]
    assert sources
    for path in sources:
        named = re.findall(rb'^#include "([a-z-]+)/', path.read_bytes(), re.MULTILINE)
        others = {name for name in map(bytes.decode, named) if (ROOT / name).is_dir()} - {folder}
        assert others <= MAY_INCLUDE[folder], path
