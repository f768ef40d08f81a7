"""Trains a two-layer network in JAX on stoker's NumPy batches. It needs no torch.

python examples/jax_loop.py
"""

import jax
import jax.numpy as jnp
import numpy as np

import stoker

EPOCHS = 6


def make_dataset(count=4096):
    """Points in the plane, labelled by whether they lie in the unit circle."""
    points = np.random.default_rng(0).normal(size=(count, 2)).astype(np.float32)
    return stoker.ArrayDataset(points, (np.hypot(*points.T) < 1).astype(np.int32))


def predict(weights, points):
    hidden = jax.nn.relu(points @ weights["inner"] + weights["bias"])
    return hidden @ weights["outer"]


@jax.jit
def train_step(weights, points, labels):
    def loss(weights):
        chances = jax.nn.log_softmax(predict(weights, points))
        return -jnp.take_along_axis(chances, labels[:, None], axis=1).mean()

    return jax.tree.map(
        lambda weight, slope: weight - 0.2 * slope, weights, jax.grad(loss)(weights)
    )


def main():
    stoker.manual_seed(0)
    train, validation = stoker.random_split(make_dataset(), [0.75, 0.25])
    # With drop_last all batches have one shape, so the step is compiled once.
    train_loader = stoker.DataLoader(train, 64, shuffle=True, drop_last=True, num_workers=1)
    validation_loader = stoker.DataLoader(validation, 256)
    print(train_loader.explain())

    inner, outer = jax.random.split(jax.random.key(0))
    weights = {
        "inner": jax.random.normal(inner, (2, 32)),
        "bias": jnp.zeros(32),
        "outer": 0.1 * jax.random.normal(outer, (32, 2)),
    }
    for epoch in range(EPOCHS):
        for points, labels in train_loader:
            weights = train_step(weights, points, labels)
        correct = sum(
            (predict(weights, points).argmax(1) == labels).sum()
            for points, labels in validation_loader
        )
        print(f"epoch {epoch}: accuracy {correct / len(validation):.3f}")


if __name__ == "__main__":
    main()
