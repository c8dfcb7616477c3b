"""The top of the page: a reader's questions, each answered by the opening findings of the sections that study it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from bench.report.blocks import Section

_PARAMETERS = "Which parameters matter, and how should they be set?"
_OTHER = "What else does this report show?"
# By kind of study, in the order of the page.
_QUESTIONS = {
    "comparison": "Which model is the most accurate under attack?",
    "tuning": _PARAMETERS,
    "sweep": _PARAMETERS,
    "optimum": _PARAMETERS,
    "audit": "Up to what attack is each defense worth using?",
}
_ROOM = 2500  # characters; with the title and the claims, they fill two screens of a laptop
_MOST = 3  # findings of one section, if there are others


@dataclass
class Answer:
    question: str
    findings: list[tuple[str, Section]] = field(default_factory=list)  # each with the section that has its details
    see_also: list[Section] = field(default_factory=list)  # the sections whose findings had no room


def answers(sections: Sequence[tuple[str, Section]]) -> list[Answer]:
    """From each study's kind and section.

    The first section for each of the main questions always answers it. The others follow while there is room.
    """
    order = list(dict.fromkeys([*_QUESTIONS, *(kind for kind, _ in sections)]))
    by_question: dict[str, Answer] = {}
    waiting = []
    for kind, section in sorted(sections, key=lambda each: order.index(each[0])):
        if not (findings := _opening_findings(section, is_alone=len(sections) == 1)):
            continue
        question = _QUESTIONS.get(kind, _OTHER)
        is_first = not by_question or (kind in _QUESTIONS and question not in by_question)
        answer = by_question.setdefault(question, Answer(question))
        if is_first:
            answer.findings += findings
        else:
            waiting.append((answer, section, findings))
    for answer, section, findings in waiting:
        shown = [finding for each in by_question.values() for finding in each.findings]
        if sum(len(text) for text, _ in shown + findings) <= _ROOM:
            answer.findings += findings
        else:
            answer.see_also.append(section)
    return [answer for answer in by_question.values() if answer.findings]


def _opening_findings(section: Section, is_alone: bool) -> list[tuple[str, Section]]:
    own = section.findings if is_alone else section.findings[:_MOST]
    of_parts = [(part.findings[0], part) for part in section.parts.values() if part.findings]
    return [(text, section) for text in own] + of_parts
