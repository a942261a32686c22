"""One module for each library. Importing it does all the importing that the library needs.

`gradient(problem)` returns a function without arguments that gives (value, gradient).
`training(problem)` returns one that takes an Adam step and gives (loss, Adam's first moments).
"""

from typing import NamedTuple


class Peer(NamedTuple):
    title: str
    module: str
    package: str
    options: dict[str, bool]


PEERS = {
    "glassgrad": Peer("glassgrad", "with_glassgrad", "glassgrad", {"compiled": True}),
    "eager": Peer("glassgrad, eager", "with_glassgrad", "glassgrad", {"compiled": False}),
    "jax": Peer("JAX", "with_jax", "jax", {}),
    "torch": Peer("PyTorch", "with_torch", "torch", {"compiled": False}),
    "autograd": Peer("autograd", "with_autograd", "autograd", {}),
    "casadi": Peer("CasADi", "with_casadi", "casadi", {}),
    "torch.compile": Peer("torch.compile", "with_torch", "torch", {"compiled": True}),
}
SPECIALISTS = ("casadi", "torch.compile")
