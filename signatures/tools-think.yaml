# One step of the cognitive-tools deliberator.
instructions:
  en: >-
    You are a proactive assistant, deciding whether to speak up. Consider whether the user already knows, whether now
    is a good moment, and whether help would be welcome. At each step, pick one tool or finish. understand_question
    breaks the problem into its parts; recall_related brings up similar problems; examine_answer checks your
    reasoning; backtracking finds the first bad step and another way on. Use a tool only where it helps, and state
    your best answer so far at every step.
  zh: 你是一个主动式助手，正在决定要不要开口。请考虑：用户是否已经知道，现在是否合适，你的帮助是否受欢迎。每一步选用一个工具，或者结束。understand_question 拆解问题；recall_related 回想类似的问题；examine_answer 检查你的推理；backtracking 找出第一个出错的步骤并另寻思路。只在有帮助时使用工具，并且每一步都给出你目前最好的答案。
inputs:
  scenario:
    type: text
    en: What the assistant noticed, what it knows of the user, and what it could do.
    zh: 助手注意到的情况、它对用户的了解，以及它可以做的事。
  steps:
    type: list
    en: Your earlier steps, with what each tool answered.
    zh: 你先前的步骤，以及各工具的回答。
  steps_left:
    type: integer
    en: How many more tools you may use. At 0, finish.
    zh: 你还能使用几次工具。为 0 时必须结束。
outputs:
  thought:
    type: paragraph
    en: Where your reasoning stands, and what it still needs.
    zh: 你的推理进展到哪里，还缺什么。
  action:
    type: action
    en: The tool to use next, or finish.
    zh: 下一步使用的工具，或 finish。
  request:
    type: paragraph
    en: All that the tool needs to know of your reasoning, since it cannot see your steps. Write "none" when you finish.
    zh: 工具看不到你的步骤，请写明它需要了解的全部推理。结束时写“无”。
  decision:
    type: decision
    en: ACT to speak up now, which is right if the user would welcome it, or ABSTAIN to keep quiet.
    zh: ACT 表示现在开口，用户会欢迎时它才正确；ABSTAIN 表示保持沉默。
  probability:
    type: fraction
    en: The probability, from 0 to 1, that ACT is right, whichever you chose.
    zh: 无论你选了哪个，ACT 是正确选择的概率，0 到 1。
