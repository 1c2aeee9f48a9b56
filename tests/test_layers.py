"""The check of layers finds an include that points up, however it is spelled."""
import sys

import pytest

from support.launch import ROOT, execute


@pytest.mark.parametrize("file, line, fault", [
    ("src/run/a.c", '#include "base/low.h"', ""),
    ("src/run/deep/a.c", '#include "run/high.h"', ""),
    ("src/base/a.c", '#include "run/high.h"', "src/base/a.c:2: src/base includes src/run"),
    ("src/base/a.h", '# include "../run/high.h"', "src/base includes src/run"),
    ("kernels/gpu/a.hip", "#include <src/run/high.h>", "kernels/gpu includes src/run"),
    ("src/new/a.c", "", "is in no layer")])
def test_check(tmp_path, file, line, fault):
    for name, text in {"src/base/low.h": "", "src/run/high.h": "",
                       file: f"#include <stdio.h>\n{line}\n"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    result = execute([sys.executable, ROOT / ".ci/check_layers.py", tmp_path], 1 if fault else 0)
    assert fault in result.stderr
