"""Code that we did not write runs unmodified, and computes what the plain CPU computes."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torchvision import models

import todevice
from todevice import simulate
from todevice.simulator import run_script

WORKLOADS = str(Path(__file__).with_name("workloads.py"))


@pytest.fixture
def both_ways(tmp_path, monkeypatch):
    def run(name):
        path = tmp_path / "results.pt"
        assert run_script(WORKLOADS, [name, "cuda:1", str(path)], gpus=2) == 0
        devices, simulated = torch.load(path)
        assert devices == {"cuda:1"}
        monkeypatch.setattr(sys, "argv", [WORKLOADS, name, "cpu", str(path)])
        runpy.run_path(WORKLOADS, run_name="__main__")
        return simulated, torch.load(path)[1]

    return run


@pytest.mark.filterwarnings("ignore:.*nested tensors")
@pytest.mark.parametrize(
    "name",
    [
        *("shufflenet", "vision_transformer", "transformer", "lraspp"),
        *("faster_rcnn", "retinanet", "ssdlite", "transforms_v1", "transforms_v2"),
    ],
)
def test_it_matches_the_cpu(both_ways, name):
    torch.testing.assert_close(*both_ways(name))


def test_resnet18_trains_bit_for_bit_as_on_the_cpu(both_ways):
    torch.testing.assert_close(*both_ways("resnet18_training"), atol=0, rtol=0)


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_pretrained_weights_come_from_the_cache(both_ways, tmp_path, monkeypatch):
    weights = models.resnet18().state_dict()
    cache = tmp_path / "hub" / "checkpoints"
    cache.mkdir(parents=True)
    torch.save(weights, cache / models.ResNet18_Weights.IMAGENET1K_V1.url.rpartition("/")[2])
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    simulated, plain = both_ways("pretrained_resnet18")
    assert torch.equal(simulated[0], weights["fc.bias"])
    torch.testing.assert_close(simulated, plain, atol=0, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("autocast", [False, True])
def test_half_precision_is_close_and_really_rounded(dtype, autocast):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(144, 5))
    images = torch.randn(4, 3, 8, 8)
    expected = model(images)
    with simulate(), torch.autocast("cuda", dtype, enabled=autocast):
        stored = torch.float32 if autocast else dtype
        output = model.to("cuda", stored)(images.to("cuda", stored)).cpu()
    assert output.dtype == dtype
    assert 0 < (output - expected).abs().max() < 4 * torch.finfo(dtype).eps


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64, torch.bool])
@pytest.mark.parametrize(
    "index",
    [
        [0],
        [True, False],
        np.array([1]),
        (slice(None), [0]),
        (torch.tensor([1]), 0),
        torch.tensor(0),
    ],
    ids=str,
)
def test_a_number_may_be_assigned_through_an_index_on_the_cpu(dtype, index):
    expected = torch.zeros(2, 2, dtype=dtype)
    expected[index] = 2.5
    with todevice.simulate():
        x = torch.zeros(2, 2, dtype=dtype, device="cuda")
        x[index] = 2.5
        assert x.is_cuda and x.tolist() == expected.tolist()


@pytest.mark.parametrize("multiply", [torch.spmm, torch.sparse.mm, torch.matmul])
def test_a_gradient_passes_through_a_sparse_matrix(machine, multiply):
    edges = torch.tensor([[0.0, 2.0], [3.0, 1.0]]).to_sparse().to("cuda:1")
    features = torch.ones(2, 1, device="cuda:1", requires_grad=True)
    multiply(edges, features).sum().backward()
    assert features.grad.tolist() == [[3.0], [3.0]]
    assert {str(each.device) for each in (edges.t(), edges[0], features.grad)} == {"cuda:1"}
