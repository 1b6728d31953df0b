"""What a compiled program asks of a GPU: kernel launches, and waits for the host.

XLA can compile for a card that is not there, given its CUDA plug-in and the card's description.
"""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

import jax
from jax.experimental import topologies

# These would need a card to try kernels on.
OPTIONS = {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False}
H100 = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "device_memory_size": 84_942_979_072,
    "memory_bandwidth": 3_352_320_000_000,
    "l2_cache_size": 50 * 2**20,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "registers_per_block_limit": 2**16,
    "registers_per_core_limit": 2**16,
    "shared_memory_per_block": 48 * 2**10,
    "shared_memory_per_block_optin": 227 * 2**10,
    "shared_memory_per_core": 228 * 2**10,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
}
KERNELS = {"fusion", "fusion-start", "custom-call", "sort", "copy", "copy-start"}


def absent_card() -> Any:
    """An H100 to compile for. It raises if JAX has no CUDA plug-in."""
    limits = " ".join(f"{name}: {value}" for name, value in H100.items())
    description = (
        'platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3" '
        "dnn_version_info { major: 9 minor: 7 } "
        f"gpu_device_info {{ cuda_compute_capability {{ major: 9 }} {limits} }}"
    )
    topology = topologies.get_topology_desc(
        platform="cuda", topology="1x1x1", target_config=description
    )
    return topology.devices[0]


def compiled_for(card: Any, function: Callable[..., Any], *arrays: Any) -> jax.stages.Compiled:
    sharding = jax.sharding.SingleDeviceSharding(card)
    shapes = [jax.ShapeDtypeStruct(one.shape, one.dtype, sharding=sharding) for one in arrays]
    return jax.jit(function).lower(*shapes).compile(OPTIONS)


def demands(hlo: str, n_turns: int) -> Counter[str]:
    """The "launches" and "waits" of a compiled program's text.

    A loop whose length is data is taken to make `n_turns`, and a branch to go the longest way.
    """
    computations: dict[str, list[str]] = {}
    for line in hlo.splitlines():
        if heading := re.match(r"(ENTRY )?%(\S+) ", line):
            lines = computations["ENTRY" if heading[1] else heading[2]] = []
        elif line.startswith("  ") and computations:
            lines.append(line)

    def of_computation(name: str) -> Counter[str]:
        return sum(map(of_instruction, computations[name]), Counter())

    def of_instruction(line: str) -> Counter[str]:
        operation = re.search(r" ([a-z][\w-]*)\(", line)
        if operation and operation[1] in KERNELS:
            return Counter(launches=1)
        if not operation or operation[1] not in ("while", "conditional", "call"):
            return Counter()
        called = {name for name in re.findall(r"%([\w.-]+)", line) if name in computations}
        parts = list(map(of_computation, called))
        if operation[1] == "call":
            return sum(parts, Counter())
        if operation[1] == "conditional":
            return max(parts, key=lambda part: part["launches"]) + Counter(waits=1)
        if known := re.search(r'known_trip_count":{"n":"(\d+)', line):
            body = re.findall(r"body=%([\w.-]+)", line)[0]
            return _times(int(known[1]), of_computation(body))
        return _times(n_turns, sum(parts, Counter(waits=1)))

    return of_computation("ENTRY")


def _times(factor: int, counts: Counter[str]) -> Counter[str]:
    return Counter({name: factor * count for name, count in counts.items()})
