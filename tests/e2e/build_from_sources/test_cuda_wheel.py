"""A CUDA wheel whose build info gives neither CUDA's version nor the capabilities, as 2.22's."""

import sys
from pathlib import Path

from opbuild.engine.runner import query
from opbuild.tf.installed import Prober
from support.small_wheels import TENSORFLOW_FILES

HEADER = '#define TF_CUDA_VERSION "12.5.1"\n#define TF_CUDA_COMPUTE_CAPABILITIES 60, 80, 90\n'


def test_its_header_has_both_facts(project, monkeypatch):
    project.write_all(TENSORFLOW_FILES)
    project.write("tensorflow/include/third_party/gpus/cuda/cuda_config.h", HEADER)
    monkeypatch.setenv("PYTHONPATH", str(project.root))
    prober = Prober(Path(sys.executable), query, project.root)
    assert prober.tensorflow(full_import=True)[0].cuda_version is None

    info = "get_build_info = lambda: {'is_cuda_build': True}"
    project.edit("tensorflow/python/platform/sysconfig.py", "get_build_info = dict", info)
    facts, _ = prober.tensorflow(full_import=True)
    assert facts.cuda_version == "12.5.1"
    assert facts.cuda_capabilities == ("sm_60", "sm_80", "compute_90")
