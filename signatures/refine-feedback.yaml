# Self-Refine's feedback.
instructions:
  en: >-
    A proactive assistant has decided whether to speak up. Review its verdict against the scenario, and say what it
    missed or misjudged, if anything.
  zh: 一个主动式助手已就要不要开口作出结论。请对照情景审查该结论，指出它遗漏或误判之处（如有）。
inputs:
  scenario:
    type: text
    en: What the assistant noticed, what it knows of the user, and what it could do.
    zh: 助手注意到的情况、它对用户的了解，以及它可以做的事。
  draft:
    type: text
    en: An earlier verdict, its probability of ACT, and its reason.
    zh: 先前的结论、其 ACT 概率和理由。
outputs:
  feedback:
    type: remark
    en: What the verdict missed or misjudged, or that nothing needs to change.
    zh: 该结论遗漏或误判了什么；若无需修改也请说明。
  needs_revision:
    type: boolean
    en: true only if the feedback found a real fault.
    zh: 仅当反馈发现了实质问题时为 true。
