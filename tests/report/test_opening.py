from bench.report.blocks import Section
from bench.report.sections.opening import answers


def shown(*sections):
    found = answers([(kind, Section(kind, kind, findings=findings)) for kind, findings in sections])
    return [([text[0] for text, _ in each.findings], [other.name for other in each.see_also]) for each in found]


def test_each_main_question_is_answered_however_long_the_answers_are():
    kinds = ["audit", "sweep", "ablation", "tuning", "comparison"]
    assert shown(*((kind, [kind * 1000]) for kind in kinds)) == [
        (["c"], []),
        (["t"], ["sweep"]),
        (["a"], []),
    ]


def test_a_new_kind_of_section_opens_the_page_too():
    assert shown(("new", list("wxyz")), ("comparison", ["c"])) == [(["c"], []), (["w", "x", "y"], [])]
    assert shown(("new", ["w" * 5000, *"xyz"])) == [(list("wxyz"), [])]
