"""Update rules for gradient descent. They are pure, and work on any tree of parameters.

optimizer = gg.optim.Adam(1e-3)
state = optimizer.init(params)
params, state = optimizer.step(params, grads, state)
"""

from glassgrad.optim.rules import SGD, Adam, AdamW, RMSprop
from glassgrad.optim.schedules import cosine_decay, exponential_decay

__all__ = ["SGD", "Adam", "AdamW", "RMSprop", "cosine_decay", "exponential_decay"]
