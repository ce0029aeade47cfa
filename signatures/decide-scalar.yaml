# δ, with γ's severity in place of the tally.
instructions:
  en: >-
    You are the inner voice of a proactive assistant that must decide whether to speak up. Weigh the inner speech so
    far and decide. Trust the arguments over the arithmetic where they disagree.
  zh: 你是一个主动式助手的内心声音，这个助手必须决定要不要开口。请权衡目前的内心独白并作出决定。论证与算出的数字不一致时，以论证为准。
inputs:
  questions:
    type: numbered_questions
    en: The questions that matter here, with their weights.
    zh: 此处的关键问题及其权重。
  answers:
    type: numbered_arguments
    en: Both sides of each question, with a score from 0 (keep quiet) to 1 (act).
    zh: 每个问题的正反两面，以及 0（保持沉默）到 1（行动）的分数。
  weighted_score:
    type: fraction
    en: The scores' mean under the weights. Above 0.5 favours acting.
    zh: 各分数的加权平均，高于 0.5 表示倾向行动。
  severity:
    type: fraction
    en: How badly the objections damage the arguments, from 0 to 1.
    zh: 反驳对论证的动摇程度，0 到 1。
  objections:
    type: list
    en: Objections to the arguments, and what each changes.
    zh: 对论证的反驳，以及每条反驳带来的改变。
outputs:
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
    en: The probability, from 0 to 1, that ACT is right, whichever you chose. Start from weighted_score, and adjust for the objections.
    zh: 无论你选了哪个，ACT 是正确选择的概率，0 到 1。以 weighted_score 为起点，再按反驳调整。
