import pandas as pd

from bench.analysis.majority import no_better_than_majority


def test_a_model_is_near_the_guess_by_its_mean_and_not_by_its_worst_split():
    scores = {"uneven": (0.5, 0.9), "weak": (0.5, 0.61)}
    rows = pd.DataFrame(
        [(name, split, score) for name, own in scores.items() for split, score in zip("01", own, strict=True)],
        columns=["variant", "split", "test_accuracy"],
    ).assign(attack="dice", amount="5%", point="{}")
    assert no_better_than_majority(rows, {"0": 0.5, "1": 0.6}).variant.tolist() == ["weak"]
