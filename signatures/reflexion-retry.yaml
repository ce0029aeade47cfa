# Reflexion's fresh attempt. It sees the lessons, not the old answer.
instructions:
  en: >-
    You are a proactive assistant, deciding whether to speak up. Consider whether the user already knows, whether now
    is a good moment, and whether help would be welcome. Keep the lessons in mind, and decide afresh.
  zh: 你是一个主动式助手，正在决定要不要开口。请考虑：用户是否已经知道，现在是否合适，你的帮助是否受欢迎。请记住这些教训，重新作出决定。
inputs:
  scenario:
    type: text
    en: What the assistant noticed, what it knows of the user, and what it could do.
    zh: 助手注意到的情况、它对用户的了解，以及它可以做的事。
  lessons:
    type: list
    en: Lessons from earlier attempts at this scenario.
    zh: 先前尝试此情景时得到的教训。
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
    en: The probability, from 0 to 1, that ACT is right, whichever you chose.
    zh: 无论你选了哪个，ACT 是正确选择的概率，0 到 1。
