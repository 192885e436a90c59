"""The calibration's GEMMs, as public kernels to compare with."""

import re

# Those that ran on a whole chip of ours, and the shapes that they stand for.
CALIBRATED_GEMMS = {
    r"sgemm kernel \d": "4096x4096x4096 fp32",
    r"assembly hgemm (\d+)": r"\1x\1x\1 fp16",
    r"wmma hgemm (\d+) \w\w": r"\1x\1x\1 fp16",
    r"bf16 gemm \S+ (\S+)": r"\1 bf16",
}


def calibrated_gemms(calibration: list[dict[str, str]]) -> list[dict[str, str]]:
    return [
        row | {"shape": match.expand(shape)}
        for row in calibration
        for pattern, shape in CALIBRATED_GEMMS.items()
        if (match := re.fullmatch(pattern, row["kernel"]))
    ]
