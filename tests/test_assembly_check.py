"""CI's check of the AMD assembly passes exact arithmetic and catches every kind of inexact."""
import shutil
import sys

import pytest

from support.launch import ROOT, execute

EXACT = {
    "exact_sqrt32": "f[0] = sqrtf(f[0])",
    "exact_sqrt64": "d[0] = sqrt(d[0])",
    "exact_divide32": "f[0] /= f[1]",
    "exact_divide64": "d[0] /= d[1]",
    "exact_integers": "n[0] = n[0] / n[1] + (unsigned)n[2] % (unsigned)n[3]",
}
FAULTY = {
    "log32": ("f[0] = __logf(f[0])", "v_log_f32"),
    "exp32": ("f[0] = expf(f[0])", "v_exp_f32"),
    "sin32": ("f[0] = __sinf(f[0])", "v_sin_f32"),
    "cos32": ("f[0] = __cosf(f[0])", "v_cos_f32"),
    "sqrt32": ("f[0] = __builtin_amdgcn_sqrtf(f[0]) * f[1] + f[2]", "v_sqrt_f32"),
    "sqrt64": ("d[0] = __builtin_amdgcn_sqrt(d[0])", "v_sqrt_f64"),
    "rsqrt64": ("d[0] *= __builtin_amdgcn_rsq(d[0])", "v_rsq_f64"),
    "divide32": ("f[0] *= __builtin_amdgcn_rcpf(f[1])", "v_rcp_f32"),
    "spill": ("volatile float a[999]; a[n[0]] = f[0]; f[1] = a[n[1]]", "scratch memory"),
}


def check(folder, kernels, status):
    if not shutil.which("hipcc"):
        pytest.skip("hipcc is not installed")
    (folder / "k.hip").write_text("#include <hip/hip_runtime.h>\n" + "".join(
        f'extern "C" __global__ void {name}(float *f, double *d, size_t *n) {{ {body}; }}\n'
        for name, body in kernels.items()))
    execute(["hipcc", "-O3", "--offload-arch=gfx90a", "--cuda-device-only", "-S", "k.hip",
             "-o", "k.s"], cwd=folder, env={"HIP_PLATFORM": "amd"})
    return execute([sys.executable, ROOT / ".ci/check_assembly.py", "k.s"], status, cwd=folder)


def test_correctly_rounded_expansions_pass(tmp_path):
    assert "0 faults" in check(tmp_path, EXACT, 0).stdout


def test_each_fault_is_named(tmp_path):
    report = check(tmp_path, {name: body for name, (body, _) in FAULTY.items()}, 1).stdout
    for name, (_, fault) in FAULTY.items():
        assert f"{fault} in {name}" in report
