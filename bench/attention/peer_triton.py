"""Compiles Triton's attention."""

from typing import Any

from modelled.chips import CHIPS
from modelled.program import Program
from modelled.triton_compiler import TYPES, Buffer, compile_for, launch_of

from attention import triton_decode, triton_flash
from attention.shapes import PAGE_TOKENS, Operand, Shape
from attention.triton_configs import Config

ADD_TILE = 2048


class Builder:
    def __init__(self, chip: str, shape: Shape) -> None:
        self.chip, self.shape, self.program = chip, shape, Program([])
        self.buffers: dict[str, Buffer] = {}
        for name, operand in shape.operands.items():
            self.buffers[name] = Buffer(len(self.buffers), TYPES[operand.dtype], operand.bytes)
        self.sizes = {"D": shape.head_size, "WIDTH": 1 << (shape.head_size - 1).bit_length()}

    def temporary(self, name: str, operand: Operand) -> str:
        self.buffers[name] = Buffer(len(self.buffers), TYPES[operand.dtype], operand.bytes)
        self.program.temporaries.append(operand.bytes)
        return name

    def launch(
        self, kernel: Any, grid: tuple[int, ...], names: str, *integers: int, **options: Any
    ) -> None:
        buffers = [self.buffers[name] for name in names.split()]
        self.program.launches.append(launch_of(kernel, grid, *buffers, *integers, **options))

    def options(self, config: Config) -> dict[str, Any]:
        return self.sizes | {
            "STEP": config.step,
            "num_warps": config.warps,
            "num_stages": config.stages,
            "waves_per_eu": config.waves,
            "matrix_instr_nonkdim": config.matrix_size,
            "kpack": 2 if self.chip == "gfx942" else 1,
            "wgp_cu_mode": "cu" if config.cu_mode else "wgp",
        }

    def launch_tiles(
        self, kernel: Any, config: Config, heads: int, names: str, *integers: int
    ) -> None:
        """With several dies, all heads start their longest blocks together. With one, only a group
        does, so that its keys stay in the caches."""
        shape, dies = self.shape, CHIPS[self.chip].dies
        heads *= shape.batch
        span = heads if dies > 1 else heads // (shape.batch * shape.kv_heads)
        if dies == 1 and shape.is_causal and heads // span <= 8:
            span = heads  # too few groups for the last one's longest block to start in time
        constants = {
            "CAUSAL": shape.is_causal,
            "OWN": config.own,
            "DIES": 1 if span % dies else dies,
        }
        grid = (heads * shape.queries // config.own,)
        self.launch(kernel, grid, names, *integers, span, **constants, **self.options(config))

    def prefill(self, config: Config) -> None:
        shape = self.shape
        sizes = (shape.heads, shape.group, shape.queries, shape.keys)
        self.launch_tiles(triton_flash.forward, config, shape.heads, "q k v o", *sizes)

    def backward(self, for_queries: Config, for_keys: Config) -> None:
        shape, group = self.shape, self.shape.group
        self.temporary("delta", shape.operands["lse"])
        names = "q k v o lse do delta dq"
        self.launch_tiles(
            triton_flash.backward_queries,
            for_queries,
            shape.heads,
            names,
            shape.heads,
            group,
            shape.keys,
        )
        # The key heads alone would leave most of a large chip idle.
        members, outputs = group, "dk dv"
        if CHIPS[self.chip].dies > 1 and group > 1:
            parts = (self.temporary(name, shape.operands["q"]) for name in ("dk_parts", "dv_parts"))
            members, outputs = 1, " ".join(parts)
        sizes = (shape.heads, group, members, shape.keys)
        names = f"q k v lse do delta {outputs}"
        self.launch_tiles(
            triton_flash.backward_keys, for_keys, shape.heads // members, names, *sizes
        )
        if members < group:
            grid = (shape.operands["k"].bytes // 2 // ADD_TILE,)
            self.launch(
                triton_flash.add_heads,
                grid,
                f"{outputs} dk dv",
                GROUP=group,
                D=shape.head_size,
                TILE=ADD_TILE,
            )

    def decode(self, config: Config) -> None:
        shape, parts, out = self.shape, config.parts, "o"
        rows = shape.batch * shape.heads
        self.temporary("lse", Operand("fp32", (rows, parts)))
        if parts > 1:
            out = self.temporary("partial", Operand("fp32", (rows, parts, shape.head_size)))
        self.launch(
            triton_decode.decode,
            (shape.batch * shape.kv_heads, parts),
            f"q k v page_table lengths {out} lse",
            *(shape.kv_heads, shape.group, shape.pages),
            **self.options(config),
            PAGE=PAGE_TOKENS,
            ROWS=config.own,
        )
        if parts > 1:
            self.launch(triton_decode.combine, (rows,), "partial lse o", **self.sizes, PARTS=parts)


def compile_attention(chip: str, shape: Shape, configs: tuple[Config, ...]) -> Program:
    compile_for(chip)
    builder = Builder(chip, shape)
    getattr(builder, shape.stage)(*configs)
    return builder.program
