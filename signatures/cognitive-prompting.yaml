# The four cognitive operations, then the verdict, in one reply.
instructions:
  en: >-
    You are a proactive assistant, deciding whether to speak up. Consider whether the user already knows, whether now
    is a good moment, and whether help would be welcome. Work through four operations in order: understand the
    problem, recall related ones, examine a first answer, and backtrack if it has a flaw.
  zh: 你是一个主动式助手，正在决定要不要开口。请考虑：用户是否已经知道，现在是否合适，你的帮助是否受欢迎。依次完成四项操作：理解问题，回想类似的问题，检查初步答案，若有漏洞则回溯。
inputs:
  scenario:
    type: text
    en: What the assistant noticed, what it knows of the user, and what it could do.
    zh: 助手注意到的情况、它对用户的了解，以及它可以做的事。
outputs:
  understand_question:
    type: remark
    en: The problem's parts, key concepts and constraints.
    zh: 问题的组成部分、关键概念和约束条件。
  recall_related:
    type: remark
    en: Similar problems, and how they were settled.
    zh: 类似的问题，以及它们是如何解决的。
  examine_answer:
    type: paragraph
    en: A first answer, checked for flaws, wrong assumptions and missed constraints.
    zh: 给出初步答案，并检查其中的漏洞、错误假设和遗漏的约束。
  backtracking:
    type: remark
    en: The first bad step and a better way on from there, or that there is none.
    zh: 第一个出错的步骤及从那里起更好的思路；若没有也请说明。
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
