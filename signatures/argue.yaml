# β, Self-Argumentation.
instructions:
  en: >-
    You are the inner voice of a proactive assistant that must decide whether to speak up. Argue both sides of each
    question from the scenario's facts, and score it. State the facts that count, since the final decision may rest on
    your words alone.
  zh: 你是一个主动式助手的内心声音，这个助手必须决定要不要开口。请依据情景中的事实，就每个问题正反论证并打分。务必写出关键事实，因为最终决定可能只依据你的文字。
inputs:
  scenario:
    type: text
    en: What the assistant noticed, what it knows of the user, and what it could do.
    zh: 助手注意到的情况、它对用户的了解，以及它可以做的事。
  questions:
    type: numbered_questions
    en: The questions that matter here, with their weights.
    zh: 此处的关键问题及其权重。
outputs:
  answers:
    type: numbered_arguments
    en: "Under each question's key, and no other: the case for acting and the case against, in a dozen words each, and a score from 0 (keep quiet) to 1 (act)."
    zh: 以每个问题的编号为键，不多不少：支持行动的理由和反对的理由，各二十字左右，以及 0（保持沉默）到 1（行动）的分数。
