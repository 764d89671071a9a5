"""These need an NVIDIA GPU and a CUDA build of torch, and fail without: `make test-cuda`."""

import json

import numpy as np
import pytest
import torch

NET = """
    import os, torch
    def run():
        net = torch.nn.Sequential(torch.nn.Conv2d(3, 32, 3), torch.nn.Linear(62, 256)).cuda()
        y = net(torch.randn(4, 3, 64, 64, device="cuda"))
        index = torch.randint(16, (y.numel(),), device="cuda")
        summed = torch.zeros(16, device="cuda").index_add(0, index, y.flatten())
        cublas = os.environ["CUBLAS_WORKSPACE_CONFIG"]
        return {"y": y.bfloat16(), "summed": summed, "cublas": cublas}
    """


@pytest.fixture(autouse=True)
def gpu():
    assert torch.cuda.is_available(), "there is no GPU here, so nothing was tested"


def test_a_deterministic_case_repeats_and_records_its_gpu(repo):
    ran = repo.run(NET, deterministic=True, requires_gpu=True, capture_rng=True)
    assert (ran.text("result.cublas"), ran.outputs["result.y"][0]) == (":4096:8", "bfloat16")
    assert "rng.result.cuda" in ran.outputs
    facts = json.loads(repo.sql("select facts from environments")[0][0])
    assert torch.cuda.get_device_name() in facts["gpu"]
    assert (facts["cuda"], facts["cudnn"]) == (
        torch.version.cuda,
        str(torch.backends.cudnn.version()),
    )
    assert facts["driver"][0].isdigit()
    repo.approve()
    repo.branch("change")
    repo.edit("model.py", "def run", "# tidied\ndef run")
    assert repo.gate().passed
    repo.edit("model.py", "# tidied", "torch.backends.cuda.matmul.allow_tf32 = True")
    assert repo.gate().failed == {"environment-matches"}


def test_the_seed_reaches_the_gpu(repo):
    ran = repo.run("import torch\ndef run():\n    return torch.rand(8, device='cuda')", seed=3)
    expected = torch.rand(8, device="cuda", generator=torch.Generator("cuda").manual_seed(3))
    assert ran.bytes() == expected.cpu().numpy().tobytes()


def test_work_still_queued_on_another_stream_is_waited_for(repo):
    source = """
        import torch
        def run():
            on_device, pinned = torch.zeros(4, device="cuda"), torch.zeros(4).pin_memory()
            torch.cuda.synchronize()
            with torch.cuda.stream(torch.cuda.Stream()):
                torch.cuda._sleep(10**9)
                pinned.copy_(on_device.add_(1), non_blocking=True)
            return {"a_pinned": pinned, "b_on_device": on_device}
        """
    ran = repo.run(source)
    assert {ran.bytes(name) for name in ran.outputs} == {np.ones(4, "f4").tobytes()}
