import pandas as pd
import pytest

from bench.report.wording import params_text, seeds_text


@pytest.mark.parametrize(
    "sources, text",
    [
        (["default"] * 4, "default parameters"),
        (["shipped"] * 4, "tuned parameters"),
        (["shipped", "shipped", "default", "default"], "tuned parameters (defaults for “b”)"),
        (["shipped", "default", "default", "default"], "tuned parameters (defaults for “a” in part and “b”)"),
    ],
)
def test_a_caption_names_the_variants_that_were_not_tuned(sources, text):
    assert params_text(pd.DataFrame({"variant": list("aabb"), "params_source": sources, "status": "ok"})) == text


@pytest.mark.parametrize(
    "of_a, of_b, text",
    [((3, 3), (3, 3), "3 seeds"), ((10, 10), (5, 5), "10 seeds (5 for “b”)"), ((3, 2), (3, 3), "2 to 3 seeds")],
)
def test_a_caption_names_the_variants_that_have_fewer_seeds(of_a, of_b, text):
    fits = [
        {"variant": variant, "rate": rate, "seed": seed}
        for variant, counts in (("a", of_a), ("b", of_b))
        for rate, count in enumerate(counts)
        for seed in range(count)
    ]
    assert seeds_text(pd.DataFrame(fits).assign(dataset="g", attack="dice", split="0", point="{}", status="ok")) == text
