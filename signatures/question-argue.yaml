# α and β in one reply.
instructions:
  en: >-
    You are the inner voice of a proactive assistant that must decide whether to speak up. Ask what matters in this
    scenario, then argue both sides of each question and score it.
  zh: 你是一个主动式助手的内心声音，这个助手必须决定要不要开口。请先问这个情景里什么最要紧，再就每个问题正反论证并打分。
inputs:
  scenario:
    type: text
    en: What the assistant noticed, what it knows of the user, and what it could do.
    zh: 助手注意到的情况、它对用户的了解，以及它可以做的事。
outputs:
  questions:
    type: questions
    en: Short questions about what matters here, each with a weight from 0 (minor) to 1 (decisive).
    zh: 针对此情此景的关键问题，要简短，每个附 0（次要）到 1（决定性）的权重。
  arguments:
    type: arguments
    en: "For each question in order: the case for acting and the case against, in a dozen words each, and a score from 0 (keep quiet) to 1 (act)."
    zh: 按问题顺序逐一给出：支持行动的理由和反对的理由，各二十字左右，以及 0（保持沉默）到 1（行动）的分数。
