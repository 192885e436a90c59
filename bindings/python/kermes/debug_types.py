"""Reads kernels' signatures from the debug information in LLVM IR (LLVM's LangRef, "Specialized
Metadata Nodes")."""

import re

_NODE = re.compile(r"^(!\d+) = (?:distinct )?!(DI\w+)\((.*)\)$", re.MULTILINE)
_FIELD = re.compile(r'(\w+): ("[^"]*"|[^,]*)')
_KERNEL = re.compile(r'^define .*amdgpu_kernel void @"?([^"(]+)"?\(.* !dbg (!\d+)', re.MULTILINE)
_ENCODINGS = {
    "DW_ATE_float": "float",
    "DW_ATE_signed": "int",
    "DW_ATE_signed_char": "int",
    "DW_ATE_unsigned": "uint",
    "DW_ATE_unsigned_char": "uint",
    "DW_ATE_UTF": "uint",
}
_NAMED = {
    "bool": "bool",
    "_Bool": "bool",
    "__half": "float16",
    "__bf16": "bfloat16",
    "__nv_bfloat16": "bfloat16",
    "__hip_bfloat16": "bfloat16",
    "hip_bfloat16": "bfloat16",
}
_POINTERS = ("DW_TAG_pointer_type", "DW_TAG_reference_type", "DW_TAG_rvalue_reference_type")

Node = dict[str, str]


def _spell(nodes: dict[str, Node], reference: str | None) -> str:
    node = nodes.get(reference or "", {})
    tag, bits = node.get("tag"), node.get("size")
    if named := _NAMED.get(node.get("name", "")):
        return named
    if tag in _POINTERS:
        target = _spell(nodes, node.get("baseType"))
        # As in C, any object may be read as bytes.
        return "*" if target in ("bytes", "int8", "uint8") or "*" in target else f"{target}*"
    if node.get("encoding") in _ENCODINGS and bits in ("8", "16", "32", "64"):
        return f"{_ENCODINGS[node['encoding']]}{bits}"
    if "baseType" in node and tag != "DW_TAG_array_type":
        return _spell(nodes, node["baseType"])
    return "bytes"


def signatures_in(ir: str) -> dict[str, tuple[str, str]]:
    """Maps each kernel's symbol to its name in the source, and its signature."""
    nodes = {
        reference: {key: value.strip('"') for key, value in _FIELD.findall(fields)}
        for reference, kind, fields in _NODE.findall(ir)
        if kind != "DILocation"
    }
    variables: dict[str, dict[int, str]] = {}
    for node in nodes.values():
        if "arg" in node:
            text = f"{node.get('name', '_')}: {_spell(nodes, node.get('type'))}"
            variables.setdefault(node["scope"], {})[int(node["arg"])] = text
    return {
        symbol: (
            nodes[scope].get("name", symbol),
            ", ".join(text for _, text in sorted(variables.get(scope, {}).items())),
        )
        for symbol, scope in _KERNEL.findall(ir)
    }
