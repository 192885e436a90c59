"""Times Kermes and the peers on one chip and shape, all in the model of one build."""

import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass, replace
from itertools import repeat
from pathlib import Path

from modelled import peers
from modelled.cache import Cache, digest
from modelled.chips import CHIPS
from modelled.program import PEERS
from modelled.sim import Json, SimulationError, time_job
from modelled.suite import MOST_CONTENDERS, Shape, Suite, contenders

RANKING_SAMPLE = 1e6


@dataclass(frozen=True)
class Bench:
    suite: Suite
    build: Path
    cache: Cache
    sample: float
    searches: bool  # try every variant, even where an earlier model has ranked them
    model: str  # a digest of everything that times a peer
    ops: str


def digest_of(build: Path, *names: str) -> str:
    return digest(*((build / name).read_bytes() for name in names))


def open_bench(suite: Suite, build: Path, cache: Cache, sample: float, searches: bool) -> Bench:
    model = digest_of(build, "vgpu/libkermes-vgpu.so", "tools/krm", "runtime/libkermes.so")
    ops = digest_of(build, "kernels/libkermes-ops.so")
    return Bench(suite, build, cache, sample, searches, model, ops)


def time_program(bench: Bench, chip: str, shape: Shape, program: Json | None) -> Json:
    def run() -> Json:
        job = {"shape": asdict(shape), "program": peers.located(bench.cache, program)}
        result = time_job(bench.build, bench.suite.launcher, chip, job, bench.sample)
        del result["text"]
        return result

    key = [bench.model, bench.sample, chip, shape.name, program or bench.ops]
    result: Json = bench.cache.remember("times", key, run)
    return result


def time_variants(
    bench: Bench, peer: str, chip: str, shape: Shape, names: list[str]
) -> dict[str, Json]:
    variants, results = bench.suite.variants(peer, chip, shape), {}
    for name in names:
        program = peers.program_for(bench.cache, bench.suite, peer, chip, shape, variants[name])
        # Triton's own tuner passes over what does not fit, too.
        if all(launch["shared_bytes"] <= CHIPS[chip].lds_bytes for launch in program["launches"]):
            try:
                results[name] = time_program(bench, chip, shape, program)
            except SimulationError as error:
                raise SimulationError(f"{name}: {error}") from None
    return results


def time_peer(bench: Bench, peer: str, chip: str, shape: Shape) -> Json:
    if peer == "tinygrad":
        bench = replace(bench, sample=min(bench.sample, bench.suite.tinygrad_sample))
    variants = bench.suite.variants(peer, chip, shape)
    names, is_earlier = list(variants), False
    if len(names) >= MOST_CONTENDERS:
        key = [peers.release(peer), chip, shape.name, names]
        if bench.searches or not bench.cache.get("rankings", key):
            quick = replace(bench, sample=min(bench.sample, RANKING_SAMPLE))
            rough = time_variants(quick, peer, chip, shape, bench.suite.entrants(variants))
            leaders = bench.suite.leaders(rough, variants)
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


def verify_peers(
    bench: Bench,
    chip: str,
    cases: Iterable[tuple[str, Shape, object]],
    check: Callable[[Path, str, Shape, Json | None], bool],
) -> None:
    for peer, shape, variant in cases:
        program = peers.program_for(bench.cache, bench.suite, peer, chip, shape, variant)
        if not bench.cache.get("verified", [chip, program]):
            if not check(bench.build, chip, shape, peers.located(bench.cache, program)):
                raise SimulationError(f"{peer} got {shape.name} wrong on {chip}")
            bench.cache.put("verified", [chip, program], True)


def measure_all(
    bench: Bench,
    chips: list[str],
    shapes: list[Shape],
    jobs: int,
    verify: Callable[[Bench, str], None],
) -> list[Json]:
    rows: list[Json] = []
    pool = ProcessPoolExecutor(jobs)
    try:
        list(pool.map(verify, repeat(bench), chips))
        each_chip = [chip for chip in chips for _ in shapes]
        for row in pool.map(measure, repeat(bench), each_chip, shapes * len(chips)):
            rows.append(row)
            name = shapes[(len(rows) - 1) % len(shapes)].name
            print(f"{len(rows)}/{len(each_chip)} {row['chip']} {name}", file=sys.stderr)
    finally:
        pool.shutdown(cancel_futures=True)
    return rows
