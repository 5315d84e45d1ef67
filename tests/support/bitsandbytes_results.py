"""Print a hash of each of bitsandbytes' computations, and the libraries that it had mapped. Needs torch and a GPU."""

import hashlib
import json

import bitsandbytes as bnb
import bitsandbytes.functional as functional
import torch


def trained(optimizer_class):
    torch.manual_seed(1)
    weights = torch.nn.Parameter(torch.randn(512, 512, device="cuda"))
    optimizer = optimizer_class([weights], lr=0.01)
    for _ in range(5):
        weights.grad = torch.randn_like(weights)
        optimizer.step()
    state = optimizer.state[weights]["state1"]
    assert getattr(state, "is_paged", False) == ("Paged" in optimizer_class.__name__)
    return weights.detach()


torch.manual_seed(0)
x = torch.randn(256, 1024, device="cuda", dtype=torch.float16)
a, b = (torch.randint(-128, 127, shape, device="cuda", dtype=torch.int8) for shape in ((64, 512), (128, 512)))
packed, packing = functional.quantize_4bit(x, quant_type="nf4")
product = functional.int8_linear_matmul(a, b)
assert torch.equal(product.cpu(), a.cpu().int() @ b.cpu().int().T)
results = {
    "blockwise": functional.dequantize_blockwise(*functional.quantize_blockwise(x)),
    "nf4": functional.dequantize_4bit(packed, packing),
    "gemv 4bit": functional.gemv_4bit(x[:1], packed.t(), state=packing),
    "int8 quantize": functional.int8_vectorwise_quant(x)[0],
    "int8 cublasLt": product,
    "int8 cublas": functional.igemm(a, b.t().contiguous()),
    "adam 8bit": trained(bnb.optim.Adam8bit),
    "paged adam 8bit": trained(bnb.optim.PagedAdam8bit),
    "paged adamw": trained(bnb.optim.PagedAdamW),
}
hashes = {name: hashlib.sha256(tensor.cpu().numpy().tobytes()).hexdigest() for name, tensor in results.items()}
with open("/proc/self/maps") as maps:
    mapped = sorted({line.split()[-1] for line in maps if any(word in line for word in ("libcu", "libbits"))})
print(json.dumps({"hashes": hashes, "mapped": mapped}))
