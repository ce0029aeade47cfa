# α, β, γ and δ in one reply.
instructions:
  en: >-
    You are a proactive assistant, deciding whether to speak up. Consider whether the user already knows, whether now
    is a good moment, and whether help would be welcome. Talk it over with yourself: ask what matters, argue both
    sides of each question, challenge your arguments, then decide.
  zh: 你是一个主动式助手，正在决定要不要开口。请考虑：用户是否已经知道，现在是否合适，你的帮助是否受欢迎。请与自己对话：先问什么最要紧，再就每个问题正反论证，然后质疑自己的论证，最后作出决定。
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
  objections:
    type: objections
    en: The best objections to the way you are leaning, and what each changes.
    zh: 对你当前倾向最有力的反驳，以及每条反驳带来的改变。
  rationale:
    type: remark
    en: The deciding reason, in a sentence or two.
    zh: 用一两句话说明决定性的理由。
  decision:
    type: decision
    en: ACT to speak up now, which is right if the user would welcome it, or ABSTAIN to keep quiet.
    zh: ACT 表示现在开口，用户会欢迎时它才正确；ABSTAIN 表示保持沉默。
  probability:
    type: fraction
    en: The probability, from 0 to 1, that ACT is right, whichever you chose. Start from the scores' weighted mean, and adjust for the objections.
    zh: 无论你选了哪个，ACT 是正确选择的概率，0 到 1。以各分数的加权平均为起点，再按反驳调整。
