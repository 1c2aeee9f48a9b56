"""check_assembly.py FILE.s...: refuses AMD GPU code that is approximate or uses scratch memory.

The hardware's logarithm, exponential, sine and cosine are never allowed. Its reciprocal and square
root are approximate too, and are allowed only as the first guess of a correctly rounded expansion,
which is recognised by the instructions that go on to use the guess.
"""
import re
import sys
from pathlib import Path
from typing import Iterator, List, Set

APPROXIMATE = re.compile(r"v_(log|exp|sin|cos|sqrt|rsq|rcp)(_legacy|_clamp)?_f(16|32|64)")
SCRATCH = re.compile(r"\.amdhsa_(private_segment_fixed_size|uses_dynamic_stack) [1-9]")
REACH = 500  # instructions; the scheduler interleaves many expansions

# guess -> (steps of data flow, patterns that instructions within those steps must all match)
EXPANSIONS = {
    "v_rcp_f32": (3, ["v_div_fmas_f32|v_trunc_f32"]),  # float or 64-bit integer division
    "v_rcp_f64": (3, ["v_div_fmas_f64"]),
    "v_sqrt_f32": (1, [r"v_add\w*_u32.* -1\b", r"v_(pk_)?fma\w*_f32"]),  # tries both neighbours
    "v_rsq_f64": (2, [r"v_mul_f64.* 0\.5", r"v_fma_f64.* 0\.5"]),  # Goldschmidt's iteration
}


def registers(operands: str) -> Set[int]:
    found = re.findall(r"\bv\[?(\d+)(?::(\d+))?", operands)
    return {number for low, high in found for number in range(int(low), int(high or low) + 1)}


def users(lines: List[str], index: int, steps: int) -> Iterator[str]:
    """The instructions that depend on the result of lines[index] in at most `steps` steps."""
    distance = dict.fromkeys(registers(lines[index].split(",")[0]), 0)
    for line in lines[index + 1:index + REACH]:
        if line.startswith("s_endpgm"):
            return
        if not line.startswith("v_"):
            continue
        result, _, sources = line.partition(",")
        read = registers(line if re.match(r"v_(f?mac|cmp)", line) else sources)
        step = 1 + min((distance[number] for number in read & distance.keys()), default=steps)
        if step <= steps:
            distance.update(dict.fromkeys(registers(result), step))
            yield line
        else:
            for number in registers(result):
                distance.pop(number, None)


def is_refined(lines: List[str], index: int, guess: str) -> bool:
    if guess not in EXPANSIONS:
        return False
    steps, patterns = EXPANSIONS[guess]
    followers = list(users(lines, index, steps))
    return all(any(re.match(pattern, line) for line in followers) for pattern in patterns)


def faults(path: Path) -> Iterator[str]:
    lines = [line.split(";")[0].strip() for line in path.read_text().splitlines()]
    if not any(line.startswith(".amdhsa_kernel") for line in lines):
        yield f"{path}: holds no kernel"
    function = ""
    for index, line in enumerate(lines):
        if line.endswith(":") and not line.startswith("."):
            function = line[:-1]
        guess = APPROXIMATE.match(line)
        if guess and not is_refined(lines, index, guess[0]):
            yield f"{path}:{index + 1}: approximate {guess[0]} in {function}"
        if SCRATCH.match(line):
            yield f"{path}:{index + 1}: scratch memory in {function}: {line}"


def main() -> int:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    found = [fault for name in sys.argv[1:] for fault in faults(Path(name))]
    print(*found, f"{len(found)} faults in {len(sys.argv) - 1} files of assembly", sep="\n")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
