"""A stand-in for the program that comes with NVIDIA's driver."""

import os
import sys


def install_nvidia_smi(folder, monkeypatch, answer, status=0):
    """Like an old driver's, it refuses to be asked for the compute capability if `answer` has none."""
    script = folder / "nvidia_smi.py"
    script.write_text(
        f"import sys\nif 'compute_cap' in str(sys.argv) and {answer.count(',') == 1}: sys.exit(2)\n"
        f"print({answer!r})\nsys.exit({status})\n"
    )
    if sys.platform == "win32":
        (folder / "nvidia-smi.bat").write_text(f'@"{sys.executable}" -S "{script}" %*\n')
    else:
        (folder / "nvidia-smi").write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "{script}" "$@"\n')
        (folder / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
