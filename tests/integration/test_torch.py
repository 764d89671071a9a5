import random
import struct

import numpy as np
import torch


def test_tensors_keep_their_dtype_and_shape(repo):
    source = """
        import torch
        def run():
            x = torch.tensor([[1.0, -2.0], [0.5, 4.0]], requires_grad=True)
            return {
                "bf16": x.bfloat16().T, "f8": x.to(torch.float8_e4m3fn), "scalar": x.sum(),
                "conj": torch.tensor([1j], dtype=torch.complex128).conj(), "mask": x > 0,
                "sparse": x.detach().to_sparse(), "size": x.shape, "stack": (x.half(), x.half()),
            }
        """
    ran = repo.run(source)
    assert {name.removeprefix("result."): kind for name, kind in ran.outputs.items()} == {
        "bf16": ("bfloat16", [2, 2]),
        "f8": ("float8_e4m3fn", [2, 2]),
        "scalar": ("float32", []),
        "conj": ("complex128", [1]),
        "mask": ("bool", [2, 2]),
        "sparse": ("float32", [2, 2]),
        "size": ("int64", [2]),
        "stack": ("float16", [2, 2, 2]),
    }
    assert ran.bytes("result.bf16") == struct.pack("<4H", 0x3F80, 0x3F00, 0xC000, 0x4080)
    assert np.frombuffer(ran.bytes("result.conj"), "complex128") == -1j


def test_torch_is_seeded_and_pinned_whenever_it_is_imported(repo):
    source = """
        import random
        def run():
            import torch
            state = f"{torch.get_num_threads()} {torch.are_deterministic_algorithms_enabled()}"
            return {"torch": torch.randint(1 << 30, (4,)), "python": random.random(), "s": state}
        """
    ran = repo.run(source, seed=5, deterministic=True)
    expected = torch.randint(1 << 30, (4,), generator=torch.Generator().manual_seed(5))
    assert ran.bytes("result.torch") == expected.numpy().tobytes()
    assert ran.bytes("result.python") == struct.pack("<d", random.Random(5).random())
    assert ran.text("result.s") == "1 True"


def test_importing_torch_keeps_the_environment_and_its_settings_do_not(project):
    project.edit("other.py", "def run", "import torch\ndef run")
    assert project.gate().passed
    settings = "torch.set_float32_matmul_precision('medium'); torch.set_num_threads(3)"
    project.edit("other.py", "def run", f"{settings}\ndef run")
    (problem,) = project.replay().cases["other"].problems
    assert "torch.matmul_precision is medium" in problem
    assert "torch.threads is 3" in problem


def test_a_case_that_never_uses_torch_never_loads_it(repo):
    assert (
        repo.run("import sys\ndef run():\n    return str('torch' in sys.modules)").text() == "False"
    )
