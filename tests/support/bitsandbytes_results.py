"""Print, as JSON, a hash of each of bitsandbytes' computations and the libraries that it mapped. Needs a GPU.

The inputs are seeded, so two builds of bitsandbytes that compute alike give the same hashes.
"""

import hashlib
import json

import bitsandbytes
import torch
from bitsandbytes import functional


def train(optimizer_class):
    """Return some weights after five steps of an optimizer."""
    torch.manual_seed(1)
    weights = torch.nn.Parameter(torch.randn(512, 512, device="cuda"))
    optimizer = optimizer_class([weights], lr=0.01)
    for _ in range(5):
        weights.grad = torch.randn_like(weights)
        optimizer.step()
    state = optimizer.state[weights]["state1"]
    assert getattr(state, "is_paged", False) == ("Paged" in optimizer_class.__name__)
    return weights.detach()


def compute():
    """Return the resulting tensor of each computation, by the computation's name."""
    torch.manual_seed(0)
    halves = torch.randn(256, 1024, device="cuda", dtype=torch.float16)
    left = torch.randint(-128, 127, (64, 512), device="cuda", dtype=torch.int8)
    right = torch.randint(-128, 127, (128, 512), device="cuda", dtype=torch.int8)
    packed, packing = functional.quantize_4bit(halves, quant_type="nf4")
    product = functional.int8_linear_matmul(left, right)
    assert torch.equal(product.cpu(), left.cpu().int() @ right.cpu().int().T)
    return {
        "blockwise": functional.dequantize_blockwise(*functional.quantize_blockwise(halves)),
        "nf4": functional.dequantize_4bit(packed, packing),
        "gemv 4bit": functional.gemv_4bit(halves[:1], packed.t(), state=packing),
        "int8 quantize": functional.int8_vectorwise_quant(halves)[0],
        "int8 cublasLt": product,
        "int8 cublas": functional.igemm(left, right.t().contiguous()),
        "adam 8bit": train(bitsandbytes.optim.Adam8bit),
        "paged adam 8bit": train(bitsandbytes.optim.PagedAdam8bit),
        "paged adamw": train(bitsandbytes.optim.PagedAdamW),
    }


def mapped_libraries():
    """Return the paths of the libraries of CUDA, of cuwheel and of bitsandbytes that this process has mapped."""
    with open("/proc/self/maps") as maps:
        return sorted({line.split()[-1] for line in maps if "libcu" in line or "libbits" in line})


if __name__ == "__main__":
    hashes = {name: hashlib.sha256(tensor.cpu().numpy().tobytes()).hexdigest() for name, tensor in compute().items()}
    print(json.dumps({"hashes": hashes, "mapped": mapped_libraries()}))
