import numpy as np
import pytest
from scipy.special import expit

from pathrec.algorithms._ranking_kernel import rows, sgd


def plain_sgd(users, items, walkers, positives, negatives, confidences, rate, margin, user_decay, item_decay):
    """The method as it is stated, one pair at a time."""
    for walk, user in enumerate(walkers):
        for positive, drawn, confidence in zip(positives[walk], negatives[walk], confidences, strict=True):
            step, gradients = rate * confidence, []
            for negative in drawn if positive >= 0 else []:
                difference = items[positive] - items[negative]
                lead = users[user] @ difference
                if negative != positive and lead <= margin * confidence:
                    gradients.append(expit(-lead) * difference)
                    items[positive] += step * (expit(-lead) * users[user] - item_decay * items[positive])
                    items[negative] += step * (-expit(-lead) * users[user] - item_decay * items[negative])
            if gradients:
                users[user] += step * (np.mean(gradients, axis=0) - user_decay * users[user])


# Few items make repeated negatives common; a strong decay brings negatives into the margin midway.
@pytest.mark.parametrize(
    ("item_count", "count", "spread", "item_decay"),
    [(4, 5, 0.3, 0.0025), (200, 5, 0.3, 0.0025), (200, 1, 1.5, 0.0), (70, 60, 0.4, 0.02), (30, 8, 0.6, 1.0)],
)
@pytest.mark.parametrize("seed", range(3))
def test_the_kernel_makes_the_steps_of_its_plain_twin(seed, item_count, count, spread, item_decay):
    rng = np.random.default_rng(seed)
    users, items = (rng.normal(0, spread, (size, 32)).astype(np.float32) for size in (10, item_count))
    drawn = (
        rng.integers(10, size=40, dtype=np.int32),
        rng.integers(-1, item_count, (40, 3), np.int32),
        rng.integers(item_count, size=(40, 3, count), dtype=np.int32),
        np.array([1, 1 / 2, 1 / 3], np.float32),
    )
    before, expected = users.copy(), (users.astype(float), items.astype(float))
    plain_sgd(*expected, *drawn, 0.05, 1.0, 0.025, item_decay)
    sgd(rows(users), rows(items), *drawn, 0.05, 1.0, 0.025, item_decay)
    assert np.abs(users - before).max() > 0.01
    np.testing.assert_allclose(users, expected[0], atol=1e-4)
    np.testing.assert_allclose(items, expected[1], atol=1e-4)
