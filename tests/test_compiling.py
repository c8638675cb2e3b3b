import subprocess
import sys

KERNELS = """
import sys
import numpy as np
from harken.compiling import kernel

@kernel(allocates=True)
def running_sums(values):
    sums = np.zeros(len(values) + 1)
    for index, value in enumerate(values):
        sums[index + 1] = sums[index] + np.sqrt(value)
    return sums

for dtype in sys.argv[1:]:
    print(running_sums(np.array([1, 4, 9], dtype)).tolist(), "numba.np.linalg" in sys.modules)
"""


def test_a_cached_kernel_runs_without_the_compiler_which_is_loaded_for_new_types(tmp_path):
    script = tmp_path / "kernels.py"
    script.write_text(KERNELS, encoding="utf-8")

    def run(*dtypes):
        return subprocess.check_output([sys.executable, script, *dtypes], text=True).splitlines()

    sums = [0.0, 1.0, 3.0, 6.0]
    assert run("float64") == [f"{sums} True"]
    assert run("float64", "int32") == [f"{sums} False", f"{sums} True"]
