"""Times Kermes and the peers on one chip and shape, all in the model of one build."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

import peers
from cache import Cache, digest
from chips import CHIPS
from program import PEERS
from shapes import Shape
from simulate import Json, SimulationError, time_gemm

RANKING_SAMPLE = 1e6
MOST_CONTENDERS = 3
CONTENDER_MARGIN = 1.1


@dataclass(frozen=True)
class Bench:
    build: Path
    cache: Cache
    sample: float
    searches: bool  # try every variant, even where an earlier model has ranked them
    model: str  # a digest of everything that times a peer
    ops: str


def digest_of(build: Path, *names: str) -> str:
    return digest(*((build / name).read_bytes() for name in names))


def open_bench(build: Path, cache: Cache, sample: float, searches: bool) -> Bench:
    model = digest_of(build, "vgpu/libkermes-vgpu.so", "tools/krm", "runtime/libkermes.so")
    ops = digest_of(build, "kernels/libkermes-ops.so")
    return Bench(build, cache, sample, searches, model, ops)


def time_program(bench: Bench, chip: str, shape: Shape, program: Json | None) -> Json:
    def run() -> Json:
        located = peers.located(bench.cache, program)
        result = time_gemm(bench.build, chip, shape, located, bench.sample)
        del result["text"]
        return result

    key = [bench.model, bench.sample, chip, shape.name, program or bench.ops]
    result: Json = bench.cache.remember("times", key, run)
    return result


def contenders(results: dict[str, Json]) -> list[str]:
    times = {name: result["ns"] for name, result in results.items()}
    close = [name for name in times if times[name] <= CONTENDER_MARGIN * min(times.values())]
    return sorted(close, key=times.__getitem__)[:MOST_CONTENDERS]


def time_variants(
    bench: Bench, peer: str, chip: str, shape: Shape, names: list[str]
) -> dict[str, Json]:
    variants, results = peers.variants(peer, chip, shape), {}
    for name in names:
        program = peers.program_for(bench.cache, peer, chip, shape, variants[name])
        # Triton's own tuner passes over what does not fit, too.
        if all(launch["shared_bytes"] <= CHIPS[chip].lds_bytes for launch in program["launches"]):
            try:
                results[name] = time_program(bench, chip, shape, program)
            except SimulationError as error:
                raise SimulationError(f"{name}: {error}") from None
    return results


def time_peer(bench: Bench, peer: str, chip: str, shape: Shape) -> Json:
    names, is_earlier = list(peers.variants(peer, chip, shape)), False
    if len(names) > MOST_CONTENDERS:
        key = [peers.release(peer), chip, shape.name, names]
        if bench.searches or not bench.cache.get("rankings", key):
            quick = replace(bench, sample=min(bench.sample, RANKING_SAMPLE))
            leaders = contenders(time_variants(quick, peer, chip, shape, names))
            bench.cache.put("rankings", key, {"model": bench.model, "contenders": leaders})
        ranking = bench.cache.get("rankings", key)
        names, is_earlier = ranking["contenders"], ranking["model"] != bench.model
    results = time_variants(bench, peer, chip, shape, names)
    best, times = contenders(results)[0], {name: results[name]["ns"] for name in results}
    return results[best] | {"variant": best, "tried": times, "ranked_earlier": is_earlier}


def measure(bench: Bench, chip: str, shape: Shape) -> Json:
    """A side that cannot run has no time, and its reason is under "failures"."""
    row: Json = {"chip": chip, "shape": asdict(shape), "failures": {}}
    for side in ("kermes", *PEERS):
        try:
            if side == "kermes":
                row[side] = time_program(bench, chip, shape, None)
            else:
                row[side] = time_peer(bench, side, chip, shape)
        except SimulationError as error:
            row["failures"][side] = str(error)
        else:
            row["clock_mhz"] = row[side].pop("clock_mhz")
    if "clock_mhz" not in row:
        raise SimulationError(f"nothing ran on {chip}: {row['failures']['kermes']}")
    return row
